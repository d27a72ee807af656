"""A case is its own content: not its spelling, and not what all cases share."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.files import write
from support.tickets import LABELS, by_last_word, tickets

import rehear

ROUTES = {"billing": "Payments", "shipping": "Parcels"}
EDITED = ROUTES | {"billing": "Charges and payments"}
LIVE = {"client": by_last_word, "mode": "live"}


@rehear.recipe
async def desk(ticket: dict, ctx: rehear.Context) -> dict:
    answer = await ctx.choose(
        "Which?", ticket.get("routes", LABELS), state=json.dumps(ticket).lower().split('"routes"')[0]
    )
    return {"label": answer.choice, "status": "ready" if ctx.confident(answer.confidence) else "review"}


def reworded(cases, change):
    return [item | {"input": change(item["input"])} for item in cases]


EDITS = {
    "a shared description": lambda given: given | {"routes": EDITED},
    "letter case": lambda given: given | {"text": given["text"].upper()},
    "spacing": lambda given: given | {"text": f" {given['text'].replace(' ', '  ')}\n"},
    "an invisible character": lambda given: given | {"text": given["text"] + "\u200b"},
    "a new shared field": lambda given: given | {"tone": "kind"},
    "no shared field": lambda given: {"text": given["text"]},
    "the field's name": lambda given: {"message": given["text"], "routes": given["routes"]},
}


def look_at(cases):
    policy = rehear.evaluate(desk, cases, **LIVE).policy
    return rehear.evaluate(desk, cases, split="held-out", policy=policy, **LIVE).report.held_out


@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_does_not_make_held_out_cases_fresh(edit):
    cases = tickets(6, 8, routes=ROUTES)
    assert look_at(cases).seen_cases == 0
    second = look_at(reworded(cases, EDITS[edit]))
    assert (second.look, second.seen_cases) == (2, 8)
    assert rehear.audit(".rehear/runs").errors == []


def test_a_shared_part_deep_in_the_input_is_no_part_of_the_content():
    def as_chat(system):
        return reworded(tickets(6, 8), lambda given: {"messages": [{"content": system}, {"content": given["text"]}]})

    assert [look_at(as_chat(system)).seen_cases for system in ("Be kind.", "Be brief.")] == [0, 8]


def test_cases_stay_seen_when_a_field_ceases_to_be_shared():
    look_at(tickets(6, 8, routes=ROUTES, language="en"))
    more = tickets(6, 9, routes=EDITED, language="en")
    more[-1]["input"]["language"] = "fr"
    assert look_at(more).seen_cases == 8


@pytest.mark.parametrize("edit", list(EDITS)[:6])
def test_an_edit_moves_no_case_between_splits(edit):
    def held_out(cases, out):
        rehear.split(desk, cases, out=out)
        return {case.id for case in rehear.read_cases(out) if case.split == "held-out"}

    cases = tickets(60, routes=ROUTES)
    assert held_out(cases, "before.jsonl") == held_out(reworded(cases, EDITS[edit]), "after.jsonl")


def test_a_shared_column_of_a_sheet_moves_no_row_between_splits():
    def held_out(note):
        rows = "".join(f"ticket {number % 50},{note},{LABELS[number % 2]}\n" for number in range(60))
        file = rehear.CaseFile(
            write("sheet.csv", f"text,note,team\n{rows}"),
            input={"text": "text", "note": "note"},
            expected={"label": "team"},
        )
        rehear.split(desk, file, out=f"{note}.jsonl")
        return sorted(case.input["text"] for case in rehear.read_cases(f"{note}.jsonl") if case.split == "held-out")

    assert held_out("first") == held_out("second")


@pytest.mark.parametrize("edit", ["letter case", "spacing"])
def test_a_respelt_copy_is_an_overlap_in_one_file_or_two(edit):
    cases = tickets(6, 4, routes=ROUTES)
    copy = reworded([cases[0] | {"id": "copy", "split": "held-out"}], EDITS[edit])
    with pytest.raises(rehear.InvalidCases, match="'copy': the same input is in both splits"):
        rehear.validate(desk, cases + copy)
    policy = rehear.evaluate(desk, cases[:6], **LIVE).policy
    with pytest.raises(rehear.RehearError, match=r"held 1 case of the held-out split.*'copy'"):
        rehear.evaluate(desk, cases[6:] + copy, split="held-out", policy=policy, **LIVE)


def test_other_routes_hide_no_overlap_and_measure_no_policy():
    policy = rehear.evaluate(desk, tickets(6, routes=ROUTES), **LIVE).policy
    with pytest.raises(rehear.RehearError, match="held 6 cases of the held-out split"):
        rehear.evaluate(desk, tickets(0, 6, routes=EDITED), split="held-out", policy=policy, **LIVE)
    with pytest.raises(rehear.RehearError, match=r'routes\.billing is "Charges and payments", but was "Payments"'):
        rehear.evaluate(desk, tickets(6, 6, routes=EDITED)[6:], split="held-out", policy=policy, **LIVE)


def test_copies_of_one_input_count_once():
    (one,) = tickets(1)
    spellings = [str.lower, str.upper, str.title, lambda text: text + " "]
    copies = [one | {"id": f"copy-{n}", "input": {"text": spellings[n % 4](one["input"]["text"])}} for n in range(80)]
    run = rehear.evaluate(desk, copies, out="run", client=by_last_word)
    assert (run.report.correct, run.report.families, run.report.suggested_min_confidence) == (80, 1, None)
    assert rehear.replay(run, min_confidence=0.5).report.families == 1
    assert rehear.audit("run").passed


@given(st.lists(st.tuples(st.integers(0, 7), st.sampled_from([None, "a", "b", "c"])), min_size=1, max_size=14))
def test_families_are_the_groups_that_copies_and_names_tie_together(rows):
    groups = []
    for text, family in rows:
        keys = {text, family} - {None}
        groups = [group for group in groups if not group & keys] + [keys.union(*(g for g in groups if g & keys))]
    (frame,) = tickets(1, routes=ROUTES)
    cases = [
        frame | {"id": str(number), "family": family, "input": frame["input"] | {"text": f"ticket {text}"}}
        for number, (text, family) in enumerate(rows)
    ]
    assert rehear.evaluate(desk, cases, client=by_last_word).report.families == len(groups)


def test_a_policy_carries_the_shared_inputs():
    asked = []

    def client(request):
        asked.append(list(request["questions"]["decision"]["criteria"].items()))
        return by_last_word(request)

    rehear.evaluate(desk, tickets(6, routes=ROUTES), out="run", **LIVE)
    options = {"policy": Path("run/policy.json").rename("policy.json"), "client": client}
    for routes in ({}, {"routes": dict(reversed(ROUTES.items()))}):
        assert rehear.decide(desk, {"text": "about billing"} | routes, **options)["status"] == "ready"
    assert asked == [list(ROUTES.items())] * 2
    for routes in (EDITED, ROUTES | {"legal": "Lawsuits"}, {"billing": "Payments"}):
        with pytest.raises(rehear.RehearError, match="Leave it out, and the policy supplies it"):
            rehear.decide(desk, {"text": "about billing", "routes": routes}, **options)


def test_a_field_that_was_always_empty_is_no_part_of_the_prompt():
    policy = rehear.evaluate(desk, tickets(6, attachments=[]), client=by_last_word).policy
    given = {"text": "about billing", "attachments": ["scan.pdf"]}
    assert rehear.decide(desk, given, policy=policy, client=by_last_word)["status"] == "ready"
