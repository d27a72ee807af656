"""A recipe's only way out: to a model, to any other service, and to the threshold."""

import math
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, Protocol, TypedDict, cast

from rehear.jsonio import loads
from rehear.models.exchange import Usage
from rehear.models.model import Model
from rehear.models.protocols import wire_beside
from rehear.models.questions import Answer, Choice, Choose, Content, Question, Rating, Score, Verdict, YesNo
from rehear.models.wire import Message, Recorder, Wire

UNNAMED = ""
"""The gate of a `ctx.confident` that names none."""


class Tokens(TypedDict):
    input_tokens: int | None
    output_tokens: int | None


class Session(Recorder, Protocol):
    """One run of a recipe on one input."""

    wire: Wire
    """The protocol of the run's own model."""

    def ask(self, wire: Wire, state: Content, questions: Mapping[str, Question]) -> Awaitable[dict[str, Answer]]: ...

    async def outside(
        self, name: str, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> bytes: ...

    def usage(self) -> list[Usage]:
        """Of the calls so far, in the order in which they were launched."""


class Threshold:
    """A policy's thresholds. Each notes how far it could move without changing any answer that it gave."""

    __slots__ = ("asked", "bounds", "gates", "value")

    def __init__(self, value: float | None, gates: Mapping[str, float] | None = None) -> None:
        self.value = value
        self.gates = gates or {}
        self.bounds: dict[str, list[float]] = {}
        """For each gate that was asked: the highest confidence that failed, and the lowest that passed."""
        self.asked = 0

    def close(self) -> None:
        """Let nothing pass from now on."""
        self.value, self.gates = None if self.value is None else math.inf, {}

    def passes(self, confidence: float, gate: str = UNNAMED) -> bool:
        if self.value is None:
            raise ValueError("this recipe was declared with min_confidence=None, so it has no threshold")
        if not 0 <= confidence <= 1:
            raise ValueError(f"a confidence must be from 0 to 1, not {confidence!r}")
        if not isinstance(gate, str) or gate == "*":
            raise ValueError(f"a gate's name must be text other than '*', not {gate!r}")
        confidence = float(confidence)  # A float32 would be compared at its own, lower precision.
        bounds = self.bounds.setdefault(gate, [-math.inf, math.inf])
        self.asked += 1
        if confidence >= self.gates.get(gate, self.value):
            bounds[1] = min(bounds[1], confidence)
            return True
        bounds[0] = max(bounds[0], confidence)
        return False

    @property
    def lowest_passed(self) -> float:
        """Of all gates, or 1 if nothing passed."""
        lowest = 1.0
        for _, passed in self.bounds.values():
            lowest = min(lowest, passed)
        return lowest

    def answers_as(self, value: float, gates: Mapping[str, float]) -> bool:
        """Whether these thresholds would have given the same answers."""
        return all(failed < gates.get(gate, value) <= passed for gate, (failed, passed) in self.bounds.items())


class Context:
    """Handed to a recipe. Everything that goes through it is recorded, and answered from the recording in a replay.

    A call that fails raises `ModelError`. `model=` sends one call to another model than the run's, as a fallback does.
    """

    __slots__ = ("_session", "_threshold")

    def __init__(self, session: Session, threshold: Threshold) -> None:
        self._session = session
        self._threshold = threshold

    def confident(self, confidence: float, *, gate: str = UNNAMED) -> bool:
        """Whether a confidence reaches the policy's threshold. This is the only way to see the threshold.

        Each `gate` has a threshold of its own, as the small and the large model of a cascade should.
        """
        return self._threshold.passes(confidence, gate)

    async def ask(
        self, questions: Mapping[str, Question], *, state: Content, model: Model | str | None = None
    ) -> dict[str, Any]:
        """Put several questions about one state. Each gets a `Choice`, a `Rating` or a `Verdict` under its name."""
        if not questions:
            raise ValueError("ask needs at least one question")
        return await self._session.ask(self._wire(model), state, questions)

    async def choose(
        self,
        question: Content,
        options: Mapping[str, Content | None] | Sequence[str],
        *,
        state: Content,
        name: str = "decision",
        model: Model | str | None = None,
    ) -> Choice:
        """Pick one of up to 255 options: labels with their descriptions, or just labels."""
        described = options if isinstance(options, dict | Mapping) else dict.fromkeys(options)
        answers = await self._session.ask(self._wire(model), state, {name: Choose(question, described)})
        return cast("Choice", answers[name])

    async def score(
        self, question: Content, levels: Sequence[Content], *, state: Content, model: Model | str | None = None
    ) -> Rating:
        """Place the state on a scale of 2 to 10 described levels, lowest first."""
        answers = await self.ask({"score": Score(question, levels)}, state=state, model=model)
        return cast("Rating", answers["score"])

    async def yes_no(
        self,
        question: Content,
        *,
        state: Content,
        yes: Content | None = None,
        no: Content | None = None,
        model: Model | str | None = None,
    ) -> Verdict:
        """Ask for a yes or a no, either of which may be described."""
        criteria = None if yes is None and no is None else {"true": yes, "false": no}
        answers = await self.ask({"gate": YesNo(question, criteria)}, state=state, model=model)
        return cast("Verdict", answers["gate"])

    async def chat(
        self,
        prompt: str | Sequence[Message],
        *,
        system: str | None = None,
        schema: Mapping[str, Any] | None = None,
        model: Model | str | None = None,
    ) -> str:
        """A chat model's reply, without its reasoning. `schema` is a JSON Schema for the server to enforce."""
        messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else list(prompt)
        opening = [] if system is None else [{"role": "system", "content": system}]
        return await self._wire(model).chat(self._session, [*opening, *messages], schema)

    async def send(self, request: Any) -> Any:
        """Send the run's model a request body of your own making, and get the raw response."""
        return await self._session.send(self._session.wire, request, loads)

    async def call(self, name: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Record any other outside call, sync or async: your own SDK, a search, a lookup.

        The name and the arguments identify the call. They and its result must be JSON, and the result comes back
        as plain JSON values, live as in a replay.
        """
        return loads(await self._session.outside(name, function, args, kwargs))

    @property
    def model(self) -> str | None:
        """The model that the first response named."""
        for usage in self._session.usage():
            if usage.model:
                return usage.model
        return None

    @property
    def usage(self) -> Tokens:
        """The tokens used so far, or None for both if any response did not say."""
        input_tokens = output_tokens = 0
        for usage in self._session.usage():
            if usage.input_tokens is None or usage.output_tokens is None:
                return {"input_tokens": None, "output_tokens": None}
            input_tokens += usage.input_tokens
            output_tokens += usage.output_tokens
        return {"input_tokens": input_tokens, "output_tokens": output_tokens}

    def _wire(self, model: Model | str | None) -> Wire:
        return self._session.wire if model is None else wire_beside(self._session.wire, model)
