import pytest
from support.cases import case, system_one
from support.runs import fixture_run, live_run

import rehear
from rehear.documents import boundary_rules, document_report, role_rules
from rehear.documents.blocks import ROLES


def labelled(number, given, verdict, documents=4, **fields):
    made = {"id": str(number), "family": f"doc-{number % documents}", "input": given, "rationale": "For a test."}
    return made | {"expected": {"verdict": verdict}} | fields


@pytest.mark.parametrize(
    ("rules", "given", "verdict"),
    [
        (role_rules, {"text": "import os"}, "code"),
        (role_rules, {"text": "Wait; then go."}, "code"),
        (role_rules, {"text": "Important constants"}, "heading"),
        (role_rules, {"text": "x" * 79}, "heading"),
        (role_rules, {"text": "x" * 80}, "body"),
        (role_rules, {"text": "As follows:"}, "body"),
        (boundary_rules, {"left": "It ends here. ", "right": "and on"}, "separate"),
        (boundary_rules, {"left": "w " * 8, "right": "Capital"}, "separate"),
        (boundary_rules, {"left": "w " * 9, "right": "Capital"}, "continue"),
        (boundary_rules, {"left": "Few words", "right": "lower"}, "continue"),
    ],
)
def test_the_frozen_rules(rules, given, verdict):
    assert rehear.decide(rules, given, client=system_one).verdict == verdict


def test_roles_are_set_against_the_rules_and_unsupported_ones_are_named(rehear_cli):
    answers = [("heading 0.9", "heading"), ("table 0.9", "table"), ("table 0.5", "table"), ("code 0.9", "heading")]
    cases = [labelled(number, {"text": text}, verdict, 2) for number, (text, verdict) in enumerate(answers)]
    report = document_report(fixture_run(cases, "text-block-role", out="run"))
    assert (report.accuracy, report.baseline_accuracy, report.baseline_improvement) == (0.75, 0.5, 0.25)
    assert report.unsupported_labels == ["body", "list_item", "code", "caption", "formula", "other"]
    heading, table = report.per_label[0], report.per_label[4]
    assert (heading.precision, heading.recall, table.f1, table.baseline_f1) == (1, 0.5, 1, 0)
    assert (report.macro_f1, report.supported_macro_f1) == pytest.approx((5 / 24, 5 / 6), abs=0.001)
    assert (report.accepted_decisions, report.accepted_precision, report.document_count) == (3, 0.667, 2)
    assert "no evidence, for: body, list_item" in rehear_cli("documents", "report", "run").stdout
    assert not rehear_cli.json("documents", "report", "run", "--check", status=1)["acceptance"]["met"]


def test_only_a_ready_join_is_an_accepted_boundary():
    answers = [
        ("continue 0.9", "continue"),
        ("continue 0.5", "continue"),
        ("continue 0.95", "separate"),
        ("separate 0.9", "separate"),
    ]
    cases = [labelled(n, {"left": left, "right": "more"}, verdict) for n, (left, verdict) in enumerate(answers)]
    report = document_report(fixture_run(cases, "paragraph-boundary", repeats=2))
    assert (report.accepted_decisions, report.accepted_documents, report.ready_coverage) == (2, 2, 0.75)
    assert (report.accepted_precision, report.accepted_continuation_recall) == (0.5, 0.5)


def test_a_gain_within_one_document_is_not_evidence():
    def lower_bound(family_of):
        verdicts = ["table"] * 20 + ["heading"] * 20
        cases = [labelled(n, {"text": f"{v} 0.9 #{n}"}, v, family=family_of(n)) for n, v in enumerate(verdicts)]
        return document_report(fixture_run(cases, "text-block-role")).baseline_improvement_interval95[0]

    assert lower_bound(lambda n: f"doc-{n // 20}") < 0 < lower_bound(lambda n: f"doc-{n}")


def test_acceptance_takes_a_live_held_out_run_that_meets_every_check(server):
    cases = [
        labelled(
            n, {"text": f"{ROLES[n % 8]} 0.9 #{n}"}, ROLES[n % 8], 480, split=("development", "held-out")[n // 240]
        )
        for n in range(480)
    ]
    development = live_run(cases, "text-block-role")
    unaccepted = document_report(development).acceptance
    assert (unaccepted.met, all(check.met for check in unaccepted.checks)) == (False, True)
    held_out = {"split": "held-out", "policy": development.policy}
    assert document_report(live_run(cases, "text-block-role", **held_out)).acceptance.met
    short = document_report(live_run(cases[:-1], "text-block-role", **held_out)).acceptance
    assert [check.requirement for check in short.checks if not check.met] == ["cases of the rarest role at least 30"]


def test_a_run_of_another_recipe_is_refused():
    with pytest.raises(rehear.RehearError, match="is a run of route"):
        document_report(fixture_run([case(1)]))
