import json
from pathlib import Path

import pytest
from support.files import read_json, write_json
from support.lists import SOUL, SUITE, capture, good_answer, rows

import rehear
from rehear.music.quality.runs import replay_capture
from rehear.reports.exports.markdown import comparison_markdown, report_markdown

REPORT = Path("evaluation-results/recommendation-quality/report.json")
HASHES = {"fixtureHash": SUITE.fixture_hash, "promptHash": SUITE.prompt_hash}


def replayed(document, **options):
    return replay_capture(SUITE, write_json(Path("capture.json"), document), **options)


def test_a_complete_capture(rehear_cli, project):
    document = capture(**HASHES)
    document["runs"].reverse()
    document["runs"][0] |= {"elapsedMs": 1200, "usage": {"inputTokens": 800, "outputTokens": 0}}
    done = rehear_cli("recs", "replay", write_json(project / "capture.json", document))
    report, cases = read_json(REPORT), len(SUITE.fixtures)
    assert f"{cases}/{cases} passed, 0 missing, provenance matched" in done.stdout
    wanted = {key: document[key] for key in ("schemaVersion", "provider", "model", "capturedAt", *HASHES)}
    wanted |= {"complete": True, "missingCases": [], "passedCases": cases, "captureFixtureHash": SUITE.fixture_hash}
    assert {key: report[key] for key in wanted} == wanted
    assert len(report["limitations"]) == 3
    assert [run["caseId"] for run in report["runs"]] == list(reversed(SUITE.fixtures))
    assert report["runs"][0] == document["runs"][0] | {
        "cohort": "sparse-history",
        "pass": True,
        "issues": [],
        "codes": [],
        "metrics": {
            "returnedCount": 15,
            "validCount": 15,
            "duplicateCount": 0,
            "seedLeakCount": 0,
            "neighborHitCount": 0,
            "neighborCheck": "not_applicable",
        },
        "judgments": {"recommendationFit": "unjudged", "previewAvailability": "unmeasured", "delivery": "unmeasured"},
    }
    assert not report["runs"][1].keys() & {"elapsedMs", "usage"}
    assert (report["cohorts"]["niche"]["passed"], report["cohorts"]["niche"]["metrics"]["validCount"]) == (2, 30)


@pytest.mark.parametrize("outputs", [{}, {SOUL: good_answer(SOUL)}])
def test_a_partial_capture_gets_a_report_and_fails(rehear_cli, project, outputs):
    printed = rehear_cli.json("recs", "replay", write_json(project / "c.json", capture(outputs)), "a/b.json", status=1)
    assert printed == read_json(project / "a/b.json")
    assert printed["missingCases"] == [name for name in SUITE.fixtures if name not in outputs]
    assert (printed["complete"], printed["passedCases"]) == (False, len(outputs))


def test_one_failed_check_fails_the_replay(rehear_cli, project):
    document = capture()
    document["runs"][0]["output"] = "<think>Hmm.</think>"
    report = rehear_cli.json("recs", "replay", write_json(project / "c.json", document), status=1)
    first = report["runs"][0]
    assert (first["output"], first["codes"]) == ("<think>Hmm.</think>", ["reasoning-only"])
    assert first["metrics"]["neighborCheck"] == "failed"
    assert report["cohorts"]["established"]["codes"] == {"reasoning-only": 1}


@pytest.mark.parametrize(
    ("hashes", "provenance"),
    [
        ({}, "unverified"),
        ({"promptHash": SUITE.prompt_hash}, "unverified"),
        ({"promptHash": "0" * 64}, "different"),
        (HASHES | {"fixtureHash": "0" * 64}, "different"),
        (HASHES, "matched"),
    ],
)
def test_provenance_never_decides_the_verdict(hashes, provenance):
    (report,) = replayed(capture(**hashes))
    assert (report.provenance, report.passed) == (provenance, True)


RUN = {"caseId": SOUL, "output": "[]"}


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"runs": [RUN, RUN]}, "duplicate case id"),
        ({"runs": [RUN | {"caseId": "seventies-sol"}]}, "unknown case id.*did you mean"),
        ({"apiKey": "x"}, "unknown field `apiKey`"),
        ({"runs": [RUN | {"usage": {"cost": 1}}]}, "unknown field `cost`"),
        ({"runs": [RUN | {"output": []}]}, "output"),
        ({"runs": [RUN | {"output": "x" * 200_001}]}, "output"),
        ({"runs": [RUN | {"elapsedMs": None}]}, "elapsedMs"),
        ({"runs": [RUN | {"elapsedMs": -1}]}, "elapsedMs"),
        ({"schemaVersion": 2}, "schemaVersion"),
        ({"capturedAt": "2026-02-30T08:00:00Z"}, "capturedAt"),
        ({"capturedAt": "2026-10-01T08:00:00+00:00"}, "capturedAt"),
        ({"promptHash": "ABC"}, "promptHash"),
    ],
)
def test_malformed_captures(fields, message, project):
    with pytest.raises(rehear.RehearError, match=message):
        replayed(capture(**fields), out=project / "run")
    assert not (project / "run").exists()


def test_a_report_replaces_only_a_report(rehear_cli, project):
    good = write_json(project / "good.json", capture())
    rehear_cli("recs", "replay", good)
    earlier = REPORT.read_bytes()
    (project / "bad.json").write_bytes(b"{")
    assert "not JSON" in rehear_cli("recs", "replay", "bad.json", status=2).stderr
    assert "not an earlier report" in rehear_cli("recs", "replay", good, good, status=2).stderr
    assert (REPORT.read_bytes(), read_json(good)) == (earlier, capture())


def test_imported_captures_are_ordinary_archives(rehear_cli, project):
    before, after = capture(), capture()
    before["runs"][0] |= {"output": "Hello.", "elapsedMs": 250}
    after["runs"][0] |= {"output": "", "error": "Request aborted."}
    after["runs"][1]["output"] = json.dumps(rows("Megadeth", "Exodus", count=20))
    after["runs"][2]["finishReason"] = "length"
    after["runs"][3]["output"] = after["runs"][3]["output"].replace("Invented", "Other")  # No better and no worse.
    replayed(before, out=project / "before")
    replayed(after, out=project / "after")

    comparison, one_hit = rehear.compare("before", "after"), {"codes": [], "hits": 1}
    assert [(change.id, change.before.actual, change.after.actual) for change in comparison.changed] == [
        ("roots-reggae", one_hit, {"codes": ["truncated"], "empty": True}),
        (SOUL, {"codes": ["prose"], "empty": True}, {"codes": ["provider-error"], "empty": True}),
        ("thrash-metal", one_hit, {"codes": [], "hits": 2}),
    ]
    assert comparison.tests.ready_accuracy.baseline is None
    report = rehear.replay("after").report
    assert report.contract == rehear.read_run("after").report.contract
    assert report.contract.totals.codes == {"provider-error": 1, "truncated": 1}
    assert (report.confusion, report.fields, report.majority_baseline.accuracy) == ({}, {}, None)
    assert report.evidence.evaluated_at == after["capturedAt"]
    assert rehear.read_run("before").report.latency_ms.total_case_time >= 250
    texts = [rehear_cli("report", "after").stdout, rehear_cli("compare", "before", "after").stdout]
    for text in (*texts, report_markdown(rehear.read_run("after")), comparison_markdown(comparison)):
        assert "provider-error" in text
        assert "imported" in text
        assert not any(word in text.lower().replace("already", "") for word in ("ready", "review", "commonest"))


def export_row(case_id, position, column=0, **fields):
    return {
        "promptIdx": column,
        "testIdx": position,
        "provider": {"id": "openai:chat:llama3:8b"},
        "vars": {"caseId": case_id, **{name: f"sha256:{value}" for name, value in HASHES.items()}},
        "prompt": {"raw": SUITE.prompts[case_id]},
        "response": {"output": good_answer(case_id)},
        "latencyMs": 7,
    } | fields


def export(*results):
    return {"results": {"timestamp": "2026-10-01T08:00:00.123Z", "results": results}, "config": {"apiKey": "k"}}


def test_an_export_is_split_by_provider_and_repeat():
    parsed = {"output": {"recommendations": rows("Bill Withers")}, "cached": True}
    first, repeat, other = replayed(
        export(
            export_row(SOUL, 1, response=None, failureReason=2, error="Refused\n at /home/me/x.js"),
            export_row(SOUL, 0, 1, response=parsed, provider={"id": "echo"}),
            export_row(SOUL, 0, failureReason=1, error="An older assertion failed."),
        )
    )
    assert (first.provider, first.model, first.provenance, first.runs[0].passed) == (
        "openai",
        "llama3:8b",
        "matched",
        True,
    )
    assert (repeat.runs[0].codes, repeat.runs[0].issues) == (["provider-error"], ["Refused"])
    assert (other.model, other.runs[0].passed, bool(other.runs[0].elapsed_ms)) == ("echo", True, False)


def test_an_export_of_another_prompt_is_different_whatever_its_hashes_say():
    (report,) = replayed(export(export_row(SOUL, 0, prompt={"raw": "Something else."})))
    assert (report.provenance, report.changed_prompts) == ("different", [SOUL])


@pytest.mark.parametrize("fields", [{"vars": {}}, {"response": {"output": "[output stripped]"}}])
def test_a_stripped_export_is_refused(fields):
    with pytest.raises(rehear.RehearError, match="PROMPTFOO_STRIP"):
        replayed(export(export_row(SOUL, 0, **fields)))
