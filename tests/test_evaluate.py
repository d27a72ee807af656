import asyncio
import gc
import hashlib
import json
import stat
import subprocess
import sys
from pathlib import Path

import pytest
from support.cases import PRICE, ROUTES, case, mixed_cases, system_one, write_cases, write_price
from support.files import write
from support.processes import EVALUATE
from support.runs import fixture_run, live_run, only_row
from support.server import Reply, answer_anything
from support.triage import TRIAGE

import rehear


def refusing(marker):
    return lambda request: Reply({"error": "no"}, 400) if marker in str(request.body) else answer_anything(request)


def test_the_report_keeps_correct_ready_and_failed_apart(rehear_cli, server):
    server.respond = refusing("#4")
    write_cases(
        [
            case(0, "billing", 0.95),
            case(1, "billing", 0.55, contested=True),
            case(2, "shipping", 0.8, adversarial=True),
            case(3, "__review__", 0.99, expected=None),
            case(4),
        ]
    )

    printed = rehear_cli.json(*EVALUATE, status=1)

    report = printed["report"]
    assert printed.keys() == {"archive", "runId", "report"}
    assert report == json.loads(Path("run/report.json").read_bytes())
    wanted = {"cases": 5, "completed": 4, "failed": 1, "correct": 3, "wrong": 1, "ready": 2, "review": 2}
    wanted |= {"accuracy": 0.6, "completedAccuracy": 0.75, "readyAccuracy": 0.5, "reviewRate": 0.5}
    wanted |= {"contestedAccuracy": 1, "adversarialAccuracy": 0, "model": "jev-1.13.0", "cost": None}
    assert {key: report[key] for key in wanted} == wanted
    assert "items" not in report
    assert report["confusion"]['{"suggestedRoute":"billing"}'] == {
        "total": 4,
        "correct": 2,
        "misses": {'{"suggestedRoute":"shipping"}': 1, "error: HTTP 400: no": 1},
    }
    assert [failure["id"] for failure in report["failures"]] == ["case-2", "case-4"]
    assert [(band["confidence"], band["cases"]) for band in report["calibration"] if band["cases"]] == [
        ("0.5-0.6", 1),
        ("0.8-0.9", 1),
        ("0.9-1", 2),
    ]
    usage = report["usage"]
    assert (usage["requests"], usage["input_tokens"], usage["output_tokens"], usage["failedRequests"]) == (
        5,
        400,
        20,
        1,
    )
    at_zero = report["thresholds"][0]
    assert (at_zero["readyCases"], at_zero["reviewCases"], at_zero["failedCases"], at_zero["deferRate"]) == (
        3,
        1,
        1,
        0.25,
    )


def test_a_wrong_answer_is_a_measurement_not_a_failure(rehear_cli, server):
    write_cases([case(1, "shipping")])
    assert "0  of  1" in rehear_cli(*EVALUATE).stdout


def test_rates_round_half_up_and_intervals_are_wilsons():
    def report(correct, cases):
        return fixture_run([case(n, "billing" if n < correct else "legal") for n in range(cases)]).report

    assert report(65, 80).accuracy == 0.813
    assert report(39, 40).accuracy_interval95 == (0.8712, 0.9956)
    assert report(24, 24).ready_accuracy_interval95 == (0.862, 1)


def test_the_archive_is_private_hashed_and_open(server):
    run = live_run([case(1)], out="deep/run")

    files = {path.relative_to(run.path).as_posix(): path for path in run.path.rglob("*") if path.is_file()}
    manifest = json.loads(files.pop("manifest.json").read_bytes())
    assert manifest["status"] == "complete"
    assert manifest["files"] == {name: hashlib.sha256(path.read_bytes()).hexdigest() for name, path in files.items()}
    assert files.keys() == {"run.json", "report.json", "policy.json", "rows.jsonl.zst", "cases/checkpoints.jsonl.zst"}
    for path in (run.path, *run.path.rglob("*")):
        assert stat.S_IMODE(path.stat().st_mode) == (0o700 if path.is_dir() else 0o600)
    ((exchange,),) = [checkpoint.exchanges for checkpoint in run.checkpoints()]
    assert (exchange.request, exchange.response) == (server.requests[0].body, system_one(server.requests[0].body))
    assert json.loads(files["run.json"].read_bytes())["format"] == "rehear/2"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--max-cases", 2), "3 cases, more than --max-cases (2)"),
        (("--concurrency", 0), "--concurrency must be"),
        (("--concurrency", 1025), "from 1 to 1024"),
        (("--concurrency", "many"), "many"),
        (("--min-confidence", 80), "from 0 to 1"),
        (("--min-confidence", "nan"), "from 0 to 1"),
        (("--min-confidence", 0.9, "--policy", "p.json"), "not both"),
        (("--policy", "missing.json"), "Cannot read the policy file"),
        (("--prices", "cases.jsonl"), "price file"),
        (("--split", "held-out"), "needs a policy"),
        (("--budget", 0), "above 0"),
        (("--target-accuracy", 95), "between 0 and 1"),
        (("--reuse", "nowhere"), "not a rehear run"),
        (("--confidence", "votes"), "for chat models"),
        (("--option", "temperature"), "NAME=VALUE"),
        (("--base-url", "localhost:80"), "starts with http"),
        (("--max-case", 5), "--max-case"),
    ],
)
def test_bad_usage_gets_one_message_and_leaves_nothing(rehear_cli, server, flags, message):
    write_cases(mixed_cases(3))
    done = rehear_cli(*EVALUATE, *flags, status=2)
    assert message in done.stderr
    assert (done.stdout, server.requests, Path("run").exists()) == ("", [], False)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "gpt-4o"}, "Unknown model"),
        ({"model": "opnai:gpt-4o"}, "did you mean 'openai'"),
        ({"model": "jev-1.13.0"}, "needs TYPESAFE_API_KEY"),
        ({"model": "local:nowhere"}, "must hold tokenizer.json"),
    ],
)
def test_a_model_that_cannot_be_used_leaves_no_folder(options, message):
    with pytest.raises(rehear.RehearError, match=message):
        rehear.evaluate("route", [case(1)], out="run", **options)
    assert not Path("run").exists()


@pytest.mark.parametrize("resume", [False, True])
@pytest.mark.parametrize("name", ["notes.txt", ".env"])
def test_an_existing_folder_is_never_touched(resume, name):
    kept = write(f"run/{name}", "mine")
    with pytest.raises(rehear.RehearError, match=r"already exists|not a rehear run"):
        fixture_run([case(1)], out="run", resume=resume)
    assert list(Path("run").iterdir()) == [kept]


def test_a_run_is_never_made_inside_another():
    first = fixture_run([case(1)], out="run")
    with pytest.raises(rehear.RehearError, match="inside the run"):
        rehear.replay(first, out="run/again")
    assert not Path("run/again").exists()


def test_a_recipe_may_change_the_working_directory(project):
    Path("elsewhere").mkdir()
    write(
        "triage.py", TRIAGE.replace("    ready = ", f"    __import__('os').chdir('{project}/elsewhere')\n    ready = ")
    )
    assert fixture_run([case(1)], "triage.py:triage", out="run").path == project / "run"


@pytest.mark.parametrize("options", [{"min_confidence": "0.9"}, {"policy": {"minConfidence": 0.9}}])
def test_a_threshold_of_the_wrong_type_is_explained(options):
    with pytest.raises(rehear.RehearError, match="must be a"):
        fixture_run([case(1)], **options)


def test_a_label_that_is_not_text_fails_before_it_is_paid_for():
    @rehear.recipe
    async def numbered(given: dict, ctx: rehear.Context) -> dict:
        await ctx.choose("?", [1, 2], state="")

    run = fixture_run([case(1)], numbered)
    assert ("must be text" in only_row(run).error, run.report.usage.requests) == (True, 0)


def test_an_empty_split_is_refused():
    with pytest.raises(rehear.RehearError, match="No case is in the development split"):
        fixture_run([case(1, split="held-out")])


def test_the_threshold_is_the_policys_then_the_cases_then_the_recipes():
    own = case(1, confidence=0.6)
    own["input"]["minConfidence"] = 0.5
    cases = [own, case(2, confidence=0.79), case(3, confidence=0.8)]
    sent = []

    def ready(**options):
        run = fixture_run(cases, client=lambda request: sent.append(request) or system_one(request), **options)
        return sorted(row.id for row in run.rows() if row.ready)

    assert ready() == ["case-1", "case-3"]
    assert ready(min_confidence=0.7) == ["case-2", "case-3"]
    assert "minConfidence" not in json.dumps(sent)


def test_a_client_gives_fixture_evidence_unless_it_is_declared_live():
    assert fixture_run([case(1)]).report.evidence.source_mode == "fixture"
    assert fixture_run([case(1)], mode="live").report.evidence.source_mode == "live"


def test_live_evidence_is_kept_even_without_out(server, project):
    assert live_run([case(1)]).path.parent == project / ".rehear/runs"


def test_requested_and_returned_models_are_kept_apart(server):
    server.respond = lambda request: system_one(request.body) | {"model": "jev-1.14.0"}
    run = live_run([case(1)], model="jev-latest", prices=PRICE | {"model": "jev-latest"})
    assert (run.info.requested_model, run.report.models) == ("jev-latest", ["jev-1.14.0"])
    assert (run.report.cost, run.report.cost_unknown) == (None, "the returned model 'jev-1.14.0' has no price")


def test_cost_is_tokens_times_rates(server):
    cost = live_run(
        mixed_cases(3), prices=write_price(outputPerMillion=2, currency="usd", date="2026/9/27")
    ).report.cost
    assert cost == PRICE | {"outputPerMillion": 2, "estimated": 0.0000426, "spent": 0.0000426}


def test_a_dated_snapshot_takes_its_alias_price(server):
    server.respond = lambda request: system_one(request.body) | {"model": "jev-1.13.0-20260917"}
    assert live_run([case(1)], prices=PRICE).report.cost["estimated"] == 0.0000042


@pytest.mark.parametrize("usage", [None, {}, {"input_tokens": "100", "output_tokens": 5}])
def test_unknown_usage_is_neither_zero_nor_a_failure(server, usage):
    server.respond = lambda request: system_one(request.body) | ({"usage": usage} if "#1" in str(request.body) else {})
    report = live_run(mixed_cases(2), prices=PRICE).report
    assert (report.failed, report.usage.unknown_responses, report.cost, report.cost_at_least) == (0, 1, None, 0.0000042)


def test_an_ambiguous_price_date_is_refused():
    with pytest.raises(rehear.RehearError, match="year first"):
        fixture_run([case(1)], prices=write_price(date="01/02/2026"))


def test_concurrency_bounds_calls_even_within_one_case():
    inside = most = 0

    async def client(request):
        nonlocal inside, most
        most = max(most, inside := inside + 1)
        await asyncio.sleep(0.002)
        inside -= 1
        return system_one(request)

    @rehear.recipe
    async def batched(given: dict, ctx: rehear.Context) -> dict:
        answers = await asyncio.gather(*(ctx.choose("?", ROUTES, state=str(n)) for n in range(5)))
        return {"suggestedRoute": answers[0].choice}

    assert fixture_run(mixed_cases(8), batched, client=client, concurrency=3).report.usage.requests == 40
    assert most == 3


def test_calls_left_running_by_a_failed_case_are_awaited_and_archived():
    async def client(request):
        if request["state"] == "fast":
            raise OSError("down")
        await asyncio.sleep(0.05)
        return system_one(request)

    @rehear.recipe
    async def batched(given: dict, ctx: rehear.Context) -> dict:
        await asyncio.gather(*(ctx.choose("?", ROUTES, state=state) for state in ("fast", "slow")))

    run = fixture_run([case(1)], batched, client=client)
    assert (only_row(run).error, run.report.usage.input_tokens) == ("OSError: down", 100)


@pytest.mark.parametrize("fault", ["1 / 0", "__import__('sys').exit(3)", "ctx.confident(float('nan'))"])
def test_a_fault_in_the_recipe_fails_its_case_and_says_where(fault):
    write("triage.py", TRIAGE.replace("    ready = ", f"    {fault}\n    ready = "))
    row = only_row(fixture_run([case(1)], "triage.py:triage"))
    assert (row.code, row.ready, row.correct) == ("recipe-error", False, False)
    assert row.error.endswith("(triage.py, line 23)")


def test_what_a_recipe_prints_stays_out_of_the_json(rehear_cli, server):
    write("triage.py", "print('loading')\n" + TRIAGE.replace("    ready = ", "    print('deciding')\n    ready = "))
    write_cases([case(1)])
    assert rehear_cli.json("evaluate", "triage.py:triage", *EVALUATE[2:])["report"]["correct"] == 1


def test_it_works_inside_a_running_event_loop():
    async def notebook():
        run = fixture_run(mixed_cases(50))
        return rehear.compare(run, rehear.replay(run, min_confidence=0.9))

    assert len(asyncio.run(notebook()).changed) == 10


def test_importing_and_asking_for_help_load_nothing_heavy(project):
    asking = "rehear.cli.parser_for('evaluate')(['evaluate', '--help'])"
    program = f"import sys, rehear.cli; {asking}; print(*sys.modules, file=sys.stderr)"
    loaded = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, encoding="utf-8", check=True
    ).stderr.split()
    assert not {"numpy", "msgspec", "pyreqwest", "onnxruntime"}.intersection(loaded)
    assert [path.name for path in project.iterdir()] == [".git"]


def test_every_public_name_exists():
    assert all(getattr(rehear, name) is not None for name in rehear.__all__)


@pytest.mark.parametrize("own", [(700, 10, 10), (0, 0, 0), (10**6, 3, 4)])
def test_the_callers_garbage_collector_is_left_as_it_was(own):
    usual = gc.get_threshold()
    gc.set_threshold(*own)
    try:
        with pytest.raises(rehear.Stopped):
            fixture_run(mixed_cases(3), max_requests=1)
        rehear.replay(fixture_run(mixed_cases(3)))
        assert gc.get_threshold() == own
    finally:
        gc.set_threshold(*usual)


def test_a_case_is_on_disk_before_it_counts_as_done():
    stored = []

    def progress(done, total):
        logs = (Path("run", name).read_bytes() for name in ("rows.jsonl", "cases/checkpoints.jsonl"))
        stored.append(min(log.count(b"\n") for log in logs) - done)

    fixture_run(mixed_cases(100), out="run", concurrency=20, progress=progress)
    assert len(stored) == 100
    assert min(stored) == 0


def test_reading_a_report_loads_no_renderer():
    fixture_run(mixed_cases(5), out="run")
    program = "import sys, rehear; rehear.report('run'); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], encoding="utf-8").split()
    assert "rehear.reports.report" in loaded
    assert not {"numpy", "jinja2"}.intersection(loaded)
