"""A page without case text: that nothing leaks into it, and that it can be checked against the archive."""

import re
from pathlib import Path

import pytest
from support.cases import case, mixed_cases, system_one
from support.files import write
from support.pages import case_data
from support.runs import fixture_run

import rehear
from rehear.review import Review

TEAMS = ("payments", "deliveries")


@rehear.recipe
async def careless(given: dict, ctx: rehear.Context) -> dict:
    """It puts the customer's name wherever a recipe can."""
    name, number = given["name"], given["number"]
    answer = await ctx.choose("Which?", TEAMS, state=f"{TEAMS[number % 2]} 0.9 {name}")
    if number == 1:
        raise rehear.ModelError(f"No record of {name}", name)
    team = {2: name, 4: "PAYMENTS"}.get(number, answer.choice)
    status = "ready" if ctx.confident(answer.confidence) else "review"
    people = {name: {"role": name.upper()}}
    return {"team": team, "people": people, "tags": ["late", name], "summary": name, "status": status}


def marked_cases():
    def one(number):
        name = f"canary{number}x"
        team = "canary-family" if number >= 24 else TEAMS[number % 2]
        expected = {"team": team, f"people.{name}.role": name, "tags": ["late", f"{name}y"], "summary": f"{name} wrote"}
        return {
            "id": name,
            "family": "canary-family" if number >= 24 else name,
            "input": {"name": name, "number": number, "account": "canary-shared"},
            "expected": expected | {f"absent.{name}": 1},
            "rationale": name,
            "metadata": {name: "vip", "owner": name, "canary-key": number % 2},
            "provenance": {"method": "unspecified", "source": name},
        }

    return list(map(one, range(30)))


def echoing(request):
    return system_one(request) | {"model": str(request["state"]).split()[-1]}


@pytest.mark.parametrize("label_names", [False, True])
def test_no_marker_leaks_by_any_route(label_names):
    run = fixture_run(marked_cases(), careless, client=echoing, match={"tags": "set", "people.canary3x.role": "text"})
    run = rehear.replay(run, match={"tags": "set", "people.canary5x.role": "text"}, out="canary/run")
    with Review(run, "canary") as review:
        review.doubt("canary0x", "canary note")
    other = rehear.replay(run, min_confidence=1, out="canary/other")
    comparison = rehear.compare(run, other)
    for private in (rehear.report_html(run), rehear.comparison_html(comparison, (run, other))):
        assert "canary" in private

    report = rehear.report_html(run, case_text=False, label_names=label_names)

    rehear.compare(
        run, other, rehear.replay(run, out="canary/third"), target_accuracy=0.5, html="many.html", no_case_text=True
    )
    many = Path("many.html").read_text(encoding="utf-8")
    for html in (report, rehear.comparison_html(comparison, (run, other), case_text=False), many):
        assert re.findall(".{0,60}canary.{0,20}", html, re.IGNORECASE) == []
        assert case_data(html) is None
    assert {f">{name}<" in report for name in (*TEAMS, "team", "late")} == {label_names}


def test_a_rare_label_keeps_its_name_if_the_input_offers_it(rehear_cli):
    fixture_run([*mixed_cases(20), case(100, "legal", 0.9, "legal")], out="run")
    rehear_cli("report", "run", "--html", "page.html", "--no-case-text", "--label-names")
    assert all(f">{name}<" in Path("page.html").read_text(encoding="utf-8") for name in ("billing", "legal"))
    assert (
        "goes with --no-case-text" in rehear_cli("report", "run", "--html", "a.html", "--label-names", status=2).stderr
    )
    assert not Path("a.html").exists()


def test_a_log_is_named_on_its_own_page_and_not_on_a_shared_one():
    rows = [f"{TEAMS[n % 2]},{TEAMS[n % 2]},0.9" for n in range(20)]
    log = write("canary.csv", "\n".join(["truth,guess,sure", *rows]))
    run = rehear.certify(log, label="truth", prediction="guess", confidence="sure")
    assert "canary" in re.search('<p class="subject">.*', rehear.report_html(run))[0]
    shared = rehear.report_html(run, case_text=False, label_names=True)
    assert ("canary" in shared, ">payments<" in shared) == (False, True)


@pytest.mark.parametrize("options", [{}, {"no_case_text": True}, {"no_case_text": True, "label_names": True}])
def test_an_audit_passes_a_page_as_written_and_fails_any_altered_figure(options):
    run = fixture_run(mixed_cases(60), out="run")
    rehear.report(run, html="page.html", **options)
    page = Path("page.html").read_text(encoding="utf-8")
    Path("mailed.html").write_text(page, encoding="utf-8-sig", newline="\r\n")
    assert rehear.audit("run", page="mailed.html").page == "mailed.html"

    hidden = page.replace("<main>", "<main><style>.caution{display:none}</style>")
    for altered in (page.replace("66.7%", "96.7%", 1), page.replace('"wrong":"20"', '"wrong":"2"', 1), hidden):
        found = rehear.audit("run", page=write("altered.html", altered))
        assert (found.passed, found.page, found.errors[0].message[:14]) == (False, None, "It was altered")


def test_the_command_checks_a_comparison_and_names_why_a_page_does_not_hold(rehear_cli):
    run = fixture_run(mixed_cases(60), out="runs/before")
    other = rehear.replay(run, min_confidence=0.5, out="runs/after")
    rehear.compare(run, other, margin=0.3, on=["ready-accuracy"], html="both.html", no_case_text=True)
    assert "both.html is unaltered" in rehear_cli("audit", "runs", "--page", "both.html").stdout
    assert "not among the intact" in rehear_cli("audit", "runs/after", "--page", "both.html", status=1).stdout

    rehear.report(run, html="page.html", no_case_text=True)
    with Review(run, "first") as review:
        review.confirm("case-1")
    assert "review as it now stands" in rehear.audit(run, page="page.html").errors[0].message
    older = Path("page.html").read_text(encoding="utf-8").replace(f'"version":"{rehear.__version__}"', '"version":"0"')
    for file, message in ((write("old.html", older), "Only that version"), (write("x.html", "<p>"), "is not the page")):
        with pytest.raises(rehear.RehearError, match=message):
            rehear.audit(run, page=file)
