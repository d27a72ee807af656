"""Picking a field's value from among candidates."""

from rehear import shapes

field_select = shapes.selection(
    name="field-select",
    purpose="Pick the candidate that is a field's value in a document.",
    input={"field": "text", "document": "text", "candidates": "items"},
    among="candidates",
    question=(
        "Which candidate is the value of the field, according to the document? Go by the role that each plays there. "
        "A correction replaces what it corrects."
    ),
    none="The document does not give the value, or gives one that is not a candidate.",
    ambiguous="The document supports two or more candidates equally.",
    example={
        "field": "Check-out date",
        "document": "Arriving 3 May, leaving 6 May.",
        "candidates": [{"id": "a", "text": "3 May"}, {"id": "b", "text": "6 May"}],
    },
)
