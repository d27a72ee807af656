"""Deciding whether two records are about one thing."""

from rehear import shapes

entity_match = shapes.gate(
    name="entity-match",
    purpose="Say whether two records denote the same entity.",
    input={"firstRecord": "text", "secondRecord": "text", "context": "text?"},
    question=(
        "Do both records denote one and the same entity? The context, if any, says what counts as one. Unique "
        "identifiers outweigh names, and a shared placeholder proves nothing."
    ),
    options={
        "same": "One entity, even if its spelling, format, name or address differs or has changed.",
        "different": (
            "Two entities, even if they are related or alike, as with branches, subsidiaries, variants or repeat "
            "transactions."
        ),
    },
    example={"firstRecord": "Harbour Tools Ltd, company no. 552190", "secondRecord": "HARBOUR TOOLS LIMITED (552190)"},
)
