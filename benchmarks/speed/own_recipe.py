"""The routing work as a user would write it. Unlike one of the catalog, it is run once more for each case."""

import rehear


@rehear.recipe
async def triage(ticket: dict, ctx: rehear.Context) -> dict:
    question = "Which route should handle this request?"
    answer = await ctx.choose(question, ticket["routes"], state={"request": ticket["request"]})
    status = "ready" if ctx.confident(answer.confidence) else "review"
    return {"suggestedRoute": answer.choice, "confidence": answer.confidence, "status": status}
