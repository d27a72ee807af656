"""Routes requests under a frozen policy, and logs every decision: `uvicorn service:app --workers 2`"""

import os
from contextlib import asynccontextmanager

from fastapi import FastAPI, HTTPException
from pydantic import BaseModel

import rehear


class Ticket(BaseModel):
    text: str


@asynccontextmanager
async def lifespan(app: FastAPI):
    # Each worker has its own Decider, and they share the log. The policy supplies the model and the routes.
    policy, log = os.environ.get("POLICY", "runs/first/policy.json"), os.environ.get("LOG", "decisions")
    async with rehear.Decider("route", policy=policy, log=log) as app.state.decider:
        yield


app = FastAPI(lifespan=lifespan)


@app.post("/route")
async def route(ticket: Ticket) -> dict[str, str | None]:
    """The queue is null if a person should choose it. Keep the id, by which a label can be joined later."""
    try:
        decided = await app.state.decider.decide({"request": ticket.text})
    except rehear.ModelError as error:
        raise HTTPException(503, str(error)) from None
    except rehear.RehearError as error:
        raise HTTPException(422, str(error)) from None
    return {"id": decided.id, "queue": decided.result.route}
