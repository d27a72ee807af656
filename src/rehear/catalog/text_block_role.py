"""Recovering the structure of a document from its plain text."""

from rehear import shapes

text_block_role = shapes.choice(
    name="text-block-role",
    purpose="Name the structural role of a block of text in a document.",
    input={"text": "text", "before": "text?", "after": "text?", "context": "text?"},
    question=(
        "What structural role does the block in the text field play in its document? Its markup may have been lost. "
        "The blocks before and after it are only there to help."
    ),
    options={
        "heading": "A title that opens a section.",
        "body": "A paragraph of running prose.",
        "list_item": "An entry of a bulleted or numbered list.",
        "code": "Source code, a command or a program's output.",
        "table": "A table, or a row of one.",
        "caption": "A label for a figure, table or listing.",
        "formula": "A mathematical expression that stands alone.",
        "other": "Something else, such as a page number or a running header.",
        "unclear": "Too little is given to tell.",
    },
    example={"text": "Cleaning the filter", "after": "Unplug the pump before you open its housing."},
)
