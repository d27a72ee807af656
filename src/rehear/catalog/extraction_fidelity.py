"""Grading extracted data against its source."""

from rehear import shapes

extraction_fidelity = shapes.score(
    name="extraction-fidelity",
    purpose="Grade how faithfully extracted data reflects its source.",
    input={"source": "text", "extracted": "text"},
    field="fidelity",
    question=(
        "How faithful is the extraction to the source? A value that the source does not support is an error. A change"
        " of format or units is not, nor is a null for what the source lacks."
    ),
    levels={
        "poor": "Most of it is made up.",
        "low": "It follows the source but has several errors.",
        "fair": "It has one error, or lacks something important.",
        "high": "Nothing is wrong, and only minor details are left out.",
        "exact": "Every fact is carried over correctly.",
    },
    example={"source": "The ferry leaves pier 4 at 09:15.", "extracted": "pier: 4, departs: 09:50"},
)
