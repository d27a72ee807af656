import random
from pathlib import Path

import pytest
from support.cases import write_cases

import rehear
from rehear.scoring.near_misses import near_miss

BLAME = "not accurate enough"


def run_of(answers, label="billing", family=lambda n: None, **options):
    """An application that gives each of these answers in turn."""
    cases = [
        {"id": f"case-{n:03}", "input": {"n": n}, "expected": {"label": label}, "rationale": "r", "family": family(n)}
        for n in range(len(answers))
    ]

    async def classify(n):
        return answers[n]

    return rehear.evaluate(classify, cases, **options)


def causes_of(run):
    return {cause.code: cause.cases for cause in run.report.causes}


RIGHT, WRONG = ("billing", 0.9), ("legal", 0.9)


@pytest.mark.parametrize(
    ("label", "answer", "code"),
    [
        ("1", 1, "type"),
        (1, "1.0", "type"),
        ("True", True, "type"),
        (0, False, "type"),
        (None, "", "type"),
        (["1", "2"], [1, 2], "type"),
        ("card fee", " card\u00a0 fee\n", "spacing"),
        ("caf\u00e9", "cafe\u0301", "spacing"),
        ("billing", "BILLING ", "letter-case"),
        ({"team": "a", "urgent": True}, {"team": "A", "urgent": True}, "letter-case"),
        (["a", "b"], ["b", "a"], "order"),
        ("a,b", "b, a", "order"),
        ("billing", ["billing"], "wrapping"),
        ("billing", '"Billing".', "wrapping"),
        ("billing", {"name": "billing"}, "wrapping"),
        (["payments", "billing"], "billing", "accepted-answers"),
        ("a,b", ["a", "b"], "joined"),
        ("['a']", ["a"], "joined"),
        (["a", "b"], "b; a", "joined"),
        ("equals: billing", "billing", "assertion"),
        ("icontains:ship", "Shipping", "assertion"),
        ("llm-rubric: is polite", "Hello", "assertion"),
        ("equals: billing", "legal", None),
        ("icontains:ship", "legal", None),
        ("1", 2, None),
        ("007", "7", None),
        ("0.5", ".5", None),
        (".5", "5", None),
        (None, 0, None),
        ("billing", None, None),
        ("billing", ["billing", "legal"], None),
        (["payments", "billing"], "legal", None),
        (["a", "a", "b"], ["a", "b", "b"], None),
        ({"team": "a", "urgent": True}, {"team": "A", "urgent": False}, None),
        ("*", "", None),
    ],
)
def test_an_answer_that_is_only_written_otherwise_is_told_from_a_mistake(label, answer, code):
    assert near_miss(label, answer) == code


def test_values_with_no_word_in_common_are_never_a_near_miss():
    draw = random.Random(0)

    def value(words, depth=0):
        kind = draw.randrange(5 if depth < 2 else 3)
        parts = [value(words, depth + 1) for _ in range(draw.randint(1, 3))] if kind > 2 else []
        word = draw.choice(words)
        return [word, f" {word}".upper(), f"{word},{word}", parts, dict(zip("xyz", parts, strict=False))][kind]

    assert not any(near_miss(value(["a", "b", 1]), value(["c", "d", 2])) for _ in range(3000))


@pytest.mark.parametrize(
    ("answers", "status", "causes"),
    [
        ([RIGHT] * 70 + [WRONG] * 30, "not-accurate-enough", {}),
        ([RIGHT] * 70 + [("Billing", 0.9)] * 30, "letter-case", {"letter-case": 30}),
        ([RIGHT] * 97 + [("Billing", 0.9)] * 3, "letter-case", {"letter-case": 3}),
        ([RIGHT] * 69 + [WRONG] * 30 + [("Billing", 0.9)], "not-accurate-enough", {"letter-case": 1}),
        ([("Billing", 0.9)] * 20 + [("billing ", 0.9)] * 80, "spacing", {"spacing": 80, "letter-case": 20}),
        ([RIGHT] * 199 + [("Billing", 0.9)], "certified", {"letter-case": 1}),
        (["billing"] * 100, "no-confidence", {"no-confidence": 100}),
        ([RIGHT] * 10 + ["billing"] * 90, "no-confidence", {"no-confidence": 90}),
        ([RIGHT, WRONG] + [{"error": "down"}] * 98, "failed", {"failed": 98}),
        ([RIGHT] * 60 + [WRONG] * 39 + [{"error": "down"}], "not-accurate-enough", {"failed": 1}),
        ([{"label": "billing", "confidence": 1, "status": "draft"}] * 100, "never-ready", {"never-ready": 100}),
        ([{"team": "billing", "confidence": 0.9}] * 100, "missing-path", {"missing-path": 100}),
        ([RIGHT] * 70 + [{"confidence": 0.9}] * 30, "not-accurate-enough", {}),
        ([RIGHT] * 3 + [WRONG], "too-few-cases", {}),
        ([RIGHT] * 2 + [WRONG] * 8, "not-accurate-enough", {}),
    ],
)
def test_the_model_is_blamed_only_when_it_is_the_reason(answers, status, causes):
    run = run_of(answers)
    assert (run.report.certification.status, causes_of(run)) == (status, causes)
    assert (BLAME in rehear.report_html(run)) == (status == "not-accurate-enough")


@pytest.mark.parametrize(
    ("family", "status", "causes"),
    [
        (lambda n: "nan" if n > 5 else f"own {n}", "missing-family", {"missing-family": 194}),
        (lambda n: "<NA>", "missing-family", {"missing-family": 200}),
        (lambda n: "unknown" if n % 4 else None, "large-family", {"large-family": 150}),
        (lambda n: f"customer {n % 10}", "too-few-cases", {}),
    ],
)
def test_families_that_leave_too_little_evidence_are_named(family, status, causes):
    answers = [RIGHT] * 150 + [("legal", 0.3)] * 50
    assert run_of(answers).report.certification.status == "certified"
    run = run_of(answers, family=family)
    assert (run.report.certification.status, causes_of(run)) == (status, causes)


def test_answers_that_a_recipe_made_up_after_a_failed_call_are_not_the_models():
    def down(request):
        raise OSError("down")

    @rehear.recipe
    async def guessing(given: dict, ctx: rehear.Context) -> dict:
        try:
            return await ctx.send(given)
        except rehear.ModelError:
            return {"label": "other"}

    cases = [{"id": f"c{n}", "input": {"n": n}, "expected": {"label": "billing"}, "rationale": "r"} for n in range(20)]
    assert rehear.evaluate(guessing, cases, client=down).report.certification.status == "swallowed"


def test_lists_of_one_belong_with_the_other_joined_labels():
    labels = ["a,b", "a", "b"]
    cases = [{"id": text, "input": {"text": text}, "expected": {"label": text}, "rationale": "r"} for text in labels]
    assert causes_of(rehear.evaluate(lambda text: (text.split(","), 0.9), cases)) == {"joined": 3}


def test_a_difference_of_type_that_no_spelling_covers_is_named():
    assert causes_of(run_of([(None, 0.9)] * 3, "None")) == {"type": 3}


def test_validate_names_a_label_that_joins_others():
    labels = ["a,b", "a", "b", "b, or not"]
    cases = [{"id": text, "input": {"text": text}, "expected": {"label": text}, "rationale": "r"} for text in labels]
    advice = rehear.validate(lambda text: text, cases).advice
    assert [each.items for each in advice if each.code == "similar-labels"] == [["a,b"]]


def test_every_renderer_names_the_cause_and_a_shared_page_withholds_its_example(rehear_cli):
    run_of([("Secret Team", 0.9)] * 80, "secret team", out="run")
    files = {"--html": "page.html", "--markdown": "page.md", "--junit": "page.xml"}
    rehear_cli("report", "run", *(part for pair in files.items() for part in pair))
    texts = [rehear_cli("report", "run").stdout, *(Path(file).read_text() for file in files.values())]
    texts.append(rehear_cli("replay", "run", "--target-accuracy", "0.95", status=1).stderr)
    for text in (" ".join(text.split()) for text in texts):
        assert "accuracy: answers differ from their labels only in letter case" in text
        assert all(part in text for part in ("In 80 of 80 cases", "case-000", "--match"))
        assert BLAME not in text

    shared = rehear.report_html("run", case_text=False)
    assert "In 80 of 80 cases" in shared
    assert "secret" not in shared.lower()
    assert "case-000" not in shared


def test_the_files_for_ci_name_failed_cases_and_the_next_step(rehear_cli):
    run_of([RIGHT] + [{"error": "down"}] * 9, out="run")
    rehear_cli("report", "run", "--markdown", "page.md", "--junit", "page.xml")
    for text in (Path("page.md").read_text(), Path("page.xml").read_text()):
        assert all(part in text for part in ("accuracy: cases failed", "9 of 10 cases gave no answer", "--reuse RUN"))


def test_the_mend_works():
    run = run_of([("Billing", 0.9)] * 80)
    corrected = [
        {"id": each.case.id, "input": each.case.input, "expected": {"label": "Billing"}, "rationale": "r"}
        for each in run.checkpoints()
    ]
    report = rehear.replay(run, cases=write_cases(corrected)).report
    assert (report.certification.status, report.causes) == ("certified", [])
