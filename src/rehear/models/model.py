"""Which model to ask and how, and the providers that serve it."""

import math
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, NamedTuple
from urllib.parse import urlsplit

import msgspec

from rehear.credentials import public_url
from rehear.errors import RehearError
from rehear.extensions import PROVIDERS
from rehear.jsonio import FrozenRecord, dumps, loads
from rehear.phrasing import did_you_mean

if TYPE_CHECKING:
    from rehear.models.wire import Wire

ConfidenceSource = Literal["logprobs", "votes", "stated"]
Protocol = Literal["system-one", "openai", "anthropic", "black-box"]

CLIENT_DEFAULT = "provider-default"
"""The requested model of a run that was given a `client` and no model."""

DEFAULT_SAMPLES = 5


class Provider(NamedTuple):
    """Who serves the models whose names start with one prefix."""

    protocol: "Protocol | type[Wire]"
    base_url: str = ""
    key_variables: tuple[str, ...] = ()
    url_variable: str = ""
    client: "Callable[[Model], Callable[[dict[str, Any]], Any]] | None" = None
    """For a service that takes no plain POST: gives the function, sync or async, from a request to its response."""


_VERCEL_KEYS = ("VERCEL_GATEWAY_API_KEY", "AI_GATEWAY_API_KEY")
_PROVIDERS = {
    "local": Provider("system-one"),
    "typesafe": Provider("system-one", "https://api.typesafe.ai", ("TYPESAFE_API_KEY",), "TYPESAFE_BASE_URL"),
    "openai": Provider("openai", "https://api.openai.com/v1", ("OPENAI_API_KEY",), "OPENAI_BASE_URL"),
    "anthropic": Provider("anthropic", "https://api.anthropic.com", ("ANTHROPIC_API_KEY",), "ANTHROPIC_BASE_URL"),
    "vercel": Provider("openai", "https://ai-gateway.vercel.sh/v1", _VERCEL_KEYS),
    "openrouter": Provider("openai", "https://openrouter.ai/api/v1", ("OPENROUTER_API_KEY",)),
    "black-box": Provider("black-box"),
    "capture": Provider("openai"),
}
# The gateways serve TypeSafe's models over System One, and every other model as chat.
_GATEWAYS = {
    "vercel": Provider("system-one", "https://ai-gateway.vercel.sh/typesafe", _VERCEL_KEYS),
    "openrouter": Provider("system-one", "https://openrouter.ai/api", ("OPENROUTER_API_KEY",)),
}
KEY_VARIABLES = frozenset(name for provider in _PROVIDERS.values() for name in provider.key_variables)
RECORDED_VENDORS = ("openai", "anthropic", "typesafe")
"""A program's calls to one of these are recorded if the variable for its base URL is set."""
BASE_URLS = {_PROVIDERS[vendor].url_variable: _PROVIDERS[vendor].base_url for vendor in RECORDED_VENDORS}
_CREDENTIAL_OPTION = re.compile(r"api[-_]?key|authorization|password|secret|(access|auth)[-_]?token", re.IGNORECASE)
_OWN_FIELDS = ("model", "messages", "state", "questions", "stream")


class Model(FrozenRecord, frozen=True, omit_defaults=True):
    """A model and the settings that shape its answers. A plain name will do wherever one is expected."""

    name: str = ""
    """`local`, `local:FOLDER`, `jev-*`, or `typesafe:`, `vercel:`, `openrouter:`, `openai:` or `anthropic:` and a name.

    Left out, it is the frozen policy's model if there is one, and otherwise `local`.
    """
    base_url: str | None = None
    """Any compatible server. No key is sent to it unless `api_key_env` names one."""
    api_key_env: str | None = None
    """The environment variable that holds the key."""
    options: dict[str, Any] = {}
    """Fields to add to every request, such as `temperature`. None removes a field that rehear would send."""
    confidence: ConfidenceSource | str | None = None
    """Where a chat model's confidence comes from: `logprobs` by default, but `stated` for Anthropic, which has none.

    For a black box, the path of the confidence in its answer, such as `intent.confidence`.
    """
    samples: int | None = None
    """How many answers vote when `confidence` is `votes`."""

    @property
    def vendor(self) -> str:
        return "typesafe" if self.name.startswith("jev-") or self.name == CLIENT_DEFAULT else self.name.split(":")[0]

    @property
    def wire_name(self) -> str:
        """The name that the provider knows."""
        return self.name.removeprefix(f"{self.vendor}:")

    @property
    def has_provider(self) -> bool:
        return self.vendor in _PROVIDERS or self.vendor in PROVIDERS

    @property
    def provider(self) -> Provider:
        if self.vendor in _GATEWAYS and self.wire_name.lstrip("~").startswith("typesafe"):
            return _GATEWAYS[self.vendor]
        return _PROVIDERS.get(self.vendor) or PROVIDERS[self.vendor]

    def identity(self) -> dict[str, Any]:
        """What must stay the same for two runs to be asking the same model. Where it is served is not part of it."""
        name = self.wire_name if self.wire_name.startswith("jev-") and self.vendor == "typesafe" else self.name
        return {"name": name, "options": self.options, "confidence": self.confidence, "samples": self.samples}

    def public(self) -> "Model":
        """A copy that is fit to store."""
        return msgspec.structs.replace(self, base_url=self.base_url and public_url(self.base_url))

    def resolved(self) -> "Model":
        """A checked copy with its defaults spelt out, so that they are recorded."""
        self._check_name()
        self._check_settings()
        if self.options and (recorded := _as_recorded(self.options)) != self.options:
            return msgspec.structs.replace(self, options=recorded).resolved()
        protocol = self.provider.protocol
        if protocol not in ("openai", "anthropic"):
            if (self.confidence and protocol != "black-box") or self.samples:
                raise RehearError(f"{self.name} gives its own confidence; --confidence is for chat models.")
            return self
        source = self.confidence or ("logprobs" if protocol == "openai" else "stated")
        if source == "logprobs" and protocol == "anthropic":
            raise RehearError("The Anthropic protocol has no logprobs. Use --confidence votes or --confidence stated.")
        if source != "votes":
            if self.samples is not None:
                raise RehearError("--samples needs --confidence votes.")
            return msgspec.structs.replace(self, confidence=source)
        samples = DEFAULT_SAMPLES if self.samples is None else self.samples
        if not 2 <= samples <= 100:
            raise RehearError(f"--samples must be from 2 to 100, not {samples}.")
        if self.options.get("temperature") == 0 or self.options.get("seed") is not None:
            raise RehearError("Votes always agree at temperature 0 or with a fixed seed. Remove that option.")
        return msgspec.structs.replace(self, samples=samples)

    def _check_name(self) -> None:
        if not self.has_provider or (self.name == self.vendor and self.name != "local") or not self.wire_name:
            hint = did_you_mean(self.vendor, {*_PROVIDERS, *PROVIDERS} - {self.name})
            raise RehearError(
                f"Unknown model {self.name!r}{hint}. Use local, "
                "a jev-* name, or typesafe:NAME, vercel:NAME, openrouter:NAME, openai:NAME or anthropic:NAME."
            )

    def _check_settings(self) -> None:
        if self.vendor == "local" and (self.base_url or self.api_key_env or self.options):
            raise RehearError("The local model takes no URL, key or option. For a server, add --model openai:NAME.")
        if self.base_url is not None:
            check_url(self.base_url, "--base-url")
        if self.api_key_env is not None and not self.api_key_env.isidentifier():
            raise RehearError("--api-key-env takes the name of an environment variable, not the key itself.")
        if self.vendor != "black-box" and self.confidence not in (None, "logprobs", "votes", "stated"):
            raise RehearError(f"--confidence is logprobs, votes or stated, not {self.confidence!r}.")
        for option in self.options:
            if option in _OWN_FIELDS:
                raise RehearError(f"The request field {option!r} is rehear's own and cannot be set as an option.")
            if _CREDENTIAL_OPTION.search(option):
                raise RehearError(f"Options are recorded, so {option!r} cannot be one. Use --api-key-env NAME.")


def _as_recorded(options: dict[str, Any]) -> Any:
    """The options as a policy will hold them, where a tuple is a list."""
    for name, value in options.items():
        if isinstance(value, float) and not math.isfinite(value):
            raise RehearError(f"The option {name!r} must be a finite number, not {value}.")
    try:
        return loads(dumps(options))
    except (TypeError, ValueError) as error:
        raise RehearError(f"The model's options must be JSON: {error}.") from None


def check_url(url: str, source: str) -> None:
    """Refuse a malformed URL without repeating it, since it may hold a credential."""
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0 and " " not in url
    except ValueError:
        valid = False
    if not valid:
        raise RehearError(f"{source} must be a URL that starts with http:// or https://.")
