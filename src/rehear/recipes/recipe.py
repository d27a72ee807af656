"""The `@recipe` decorator and what it makes."""

import inspect
import os
import typing
from collections.abc import Awaitable, Callable, Sequence
from functools import cached_property
from typing import Any, Generic, TypedDict, TypeVar, Unpack, overload

from rehear.errors import RehearError, describe_error
from rehear.jsonio import digest, schema_of
from rehear.recipes.context import Context
from rehear.scoring.answer_key import AnswerKey
from rehear.scoring.scorer import Scorer

Input = TypeVar("Input")
Result = TypeVar("Result")
Function = Callable[[Input, Context], Awaitable[Result]]

DEFAULT_MIN_CONFIDENCE = 0.8


class RecipeOptions(TypedDict, total=False):
    name: str
    """What runs are filed under; the function's name by default. Only runs of one name can be compared."""
    min_confidence: float | None
    """The threshold when no policy gives one: 0.8 by default, and None for a recipe that has no threshold."""
    files: Sequence[str | os.PathLike[str]]
    """Prompts, tables and other files that the recipe reads, relative to its source file. They are fingerprinted."""
    definition: Any
    """JSON to fingerprint in place of the source, for a recipe whose author revises it whenever behaviour changes."""
    check: Callable[[Any, dict[str, Any]], str | None]
    """Given a case's input and answer key, says why they do not fit together, if they do not."""
    example: dict[str, Any] | None
    """An input for `rehear describe` to show."""
    scorer: Scorer
    """What judges a result, in place of an answer key."""
    topical: bool
    """It only sorts by topic, so the embedded model may answer it in production without being named."""
    settings: Any
    """For a recipe that a package makes from data: that data, which an archive keeps so as to make it again."""


class Recipe(Generic[Input, Result]):
    """The code under test: an async function of a typed input and a `Context`."""

    def __init__(self, function: Function[Input, Result], **options: Unpack[RecipeOptions]) -> None:
        self.function = function
        self.name = options.get("name", function.__name__)
        self.min_confidence = options.get("min_confidence", DEFAULT_MIN_CONFIDENCE)
        self.check = options.get("check")
        self.example = options.get("example")
        self.purpose = (function.__doc__ or "").strip().partition("\n")[0]
        self.topical = options.get("topical", False)
        self.settings = options.get("settings")
        self._options = options
        self.__doc__ = function.__doc__
        if unknown := options.keys() - RecipeOptions.__optional_keys__:
            raise RehearError(f"@recipe has no option {min(unknown)!r}.")
        if not inspect.iscoroutinefunction(function) or len(inspect.signature(function).parameters) != 2:
            raise RehearError(f"The recipe {self.name} must be written as `async def {self.name}(input, ctx)`.")
        if self.min_confidence is not None and not 0 <= self.min_confidence <= 1:
            raise RehearError(f"The min_confidence of the recipe {self.name} must be from 0 to 1.")

    async def __call__(self, given: Input, ctx: Context) -> Result:
        """Run as a step of another recipe."""
        return await self.function(given, ctx)

    def __repr__(self) -> str:
        return f"<rehear recipe {self.name}>"

    @cached_property
    def input_type(self) -> Any:
        input_type = self._hints.get(next(iter(inspect.signature(self.function).parameters)), Any)
        self._schema(input_type)  # An unusable type is the recipe's fault, not each case's.
        return input_type

    @cached_property
    def input_schema(self) -> dict[str, Any]:
        return self._schema(self.input_type)

    @cached_property
    def result_schema(self) -> dict[str, Any]:
        return self._schema(self._hints.get("return", Any))

    @cached_property
    def scorer(self) -> Scorer:
        if "scorer" in self._options:
            return self._options["scorer"]
        scorer = AnswerKey(self.result_schema)
        if not scorer.shape.can_be("object"):
            raise RehearError(f"The recipe {self.name} must return an object with named fields, such as a dataclass.")
        return scorer

    @cached_property
    def fingerprint(self) -> str:
        if "definition" in self._options:
            return digest([self.name, self.min_confidence, self._options["definition"]])
        from rehear.recipes.fingerprint import fingerprint

        files = self._options.get("files", ())
        declared = [files] if isinstance(files, str | os.PathLike) else files
        return fingerprint(self.function, declared, [self.name, self.min_confidence])

    @cached_property
    def _hints(self) -> dict[str, Any]:
        try:
            return typing.get_type_hints(self.function, localns={"Context": Context}, include_extras=True)
        except (NameError, TypeError) as error:
            raise RehearError(
                f"Cannot read the annotations of the recipe {self.name}: {describe_error(error)}."
            ) from None

    def _schema(self, kind: Any) -> dict[str, Any]:
        try:
            return schema_of(kind)
        except (NameError, TypeError, ValueError) as error:
            raise RehearError(f"The recipe {self.name} uses a type that is not JSON: {describe_error(error)}") from None


@overload
def recipe(function: Function[Input, Result], /) -> Recipe[Input, Result]: ...
@overload
def recipe(**options: Unpack[RecipeOptions]) -> Callable[[Function[Input, Result]], Recipe[Input, Result]]: ...
def recipe(function: Function[Any, Any] | None = None, /, **options: Unpack[RecipeOptions]) -> Any:
    """Declare a recipe, as `@recipe` or `@recipe(min_confidence=0.9, files=["prompt.txt"])`.

    Its input and result may be dataclasses, TypedDicts, msgspec structs or pydantic models.
    """
    return Recipe(function, **options) if function else lambda function: Recipe(function, **options)
