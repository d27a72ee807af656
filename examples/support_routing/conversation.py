"""One turn with a customer: ask for what is missing, or hand the request to a routing strategy."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

import rehear

DESK = Path(__file__).with_name("desk.toml")
MAX_CHARACTERS = 12_000

Decide = Callable[[dict[str, Any]], Awaitable[Any]]


class Requirement(msgspec.Struct, forbid_unknown_fields=True):
    id: str
    description: str
    question: str


class Desk(msgspec.Struct, forbid_unknown_fields=True):
    """`desk.toml`."""

    routes: dict[str, str]
    requirements: list[Requirement] = []
    max_questions: Annotated[int, msgspec.Meta(ge=0, le=5)] = 2
    max_seconds: Annotated[float, msgspec.Meta(gt=0, le=30)] = 15

    def to_clarify(self, text: str) -> dict[str, Any]:
        requirements = [{"id": needed.id, "description": needed.description} for needed in self.requirements]
        return {"request": text, "requirements": requirements}


def read_desk(file: Path) -> Desk:
    return msgspec.toml.decode(file.read_text(encoding="utf-8-sig"), type=Desk)


class Answer(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    requirement_id: str
    text: str


class Turn(msgspec.Struct, forbid_unknown_fields=True):
    """All that the customer has said. The browser holds it, so the server keeps no state."""

    request: str
    answers: list[Answer] = []

    @property
    def parts(self) -> list[str]:
        return [self.request, *(answer.text for answer in self.answers)]


class Reply(msgspec.Struct, rename="camel"):
    action: Literal["propose_question", "propose_route", "review"]
    reason: str
    route: str | None = None
    question: str | None = None
    requirement_id: str | None = None
    trace: list[Any] = []


class InvalidTurn(ValueError):
    pass


class Conversation:
    def __init__(self, desk: Desk, clarify: Decide, route: Decide) -> None:
        self._desk = desk
        self._clarify = clarify
        self._route = route

    async def reply(self, turn: Turn) -> Reply:
        self._check(turn)
        try:
            async with asyncio.timeout(self._desk.max_seconds):
                return await self._decide(turn)
        except TimeoutError:
            return Reply("review", "timed-out")

    async def _decide(self, turn: Turn) -> Reply:
        text = "\n".join(turn.parts)
        trace: list[Any] = []
        if self._desk.requirements:
            try:
                clarified = await self._clarify(self._desk.to_clarify(text))
            except rehear.ModelError as error:
                return Reply("review", "clarification-failed", trace=[{"stage": "clarify", "failure": error.code}])
            checks = clarified.checks
            trace = [
                {
                    "stage": "clarify",
                    "requirementId": check.id,
                    "verdict": check.verdict,
                    "confidence": check.confidence,
                }
                for check in checks
            ]
            if held_back := self._before_routing(turn, checks):
                return msgspec.structs.replace(held_back, trace=trace)
        proposal = await self._route({"request": text, "routes": self._desk.routes})
        action = "propose_route" if proposal.status == "ready" else "review"
        return Reply(action, proposal.reason, route=proposal.route, trace=trace + proposal.trace)

    def _before_routing(self, turn: Turn, checks: list[Any]) -> Reply | None:
        if any(check.status != "ready" for check in checks):
            return Reply("review", "clarification-uncertain")
        lacking = {check.id: check.verdict for check in checks if check.verdict != "present"}
        if not lacking:
            return None
        if any(answer.requirement_id in lacking for answer in turn.answers):  # Asking twice would only annoy.
            return Reply("review", "unresolved-answer")
        if len(turn.answers) >= self._desk.max_questions:
            return Reply("review", "question-limit")
        first = next(needed for needed in self._desk.requirements if needed.id in lacking)
        reason = f"{lacking[first.id]}-information"
        return Reply("propose_question", reason, question=first.question, requirement_id=first.id)

    def _check(self, turn: Turn) -> None:
        if not all(map(str.strip, turn.parts)):
            raise InvalidTurn("The request or an answer is blank.")
        if sum(map(len, turn.parts)) > MAX_CHARACTERS:
            raise InvalidTurn(f"The request and its answers are over the limit of {MAX_CHARACTERS:,} characters.")
        answered = [answer.requirement_id for answer in turn.answers]
        if len(answered) != len(set(answered) & {needed.id for needed in self._desk.requirements}):
            raise InvalidTurn("Each answer must be to a different one of this desk's questions.")
