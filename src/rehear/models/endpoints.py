"""Which transport reaches a model, and which key may go with it."""

from collections.abc import Mapping
from urllib.parse import urlsplit

from rehear.credentials import Redactor
from rehear.errors import RehearError
from rehear.models.faults import Fault, Remedy
from rehear.models.model import Model, check_url
from rehear.models.transport import Delivery, FunctionTransport, Transport
from rehear.models.wire import Wire


class _NoModel(Transport):
    endpoint = "capture"

    async def send(self, request: bytes) -> Delivery:
        raise Fault("A capture answers only what it holds. Import one with `rehear recs replay`.", Remedy.STOP)


def open_transport(wire: Wire, variables: Mapping[str, str], redactor: Redactor, timeout: float) -> Transport:
    model = wire.model
    if model.vendor == "local":
        from rehear.models.local import LocalTransport

        return LocalTransport(None if model.name == "local" else model.wire_name)
    if model.vendor == "black-box":
        raise RehearError("A black box is given as the recipe, not as a model.")
    if model.vendor == "capture":
        return _NoModel()
    if client := model.provider.client:
        return FunctionTransport(client(model), model.vendor, timeout)
    return open_url(model_url(wire, variables), wire, variables, redactor, timeout)


def open_url(url: str, wire: Wire, variables: Mapping[str, str], redactor: Redactor, timeout: float) -> Transport:
    from rehear.models.http import HttpTransport

    redactor.add_url(url)
    if key := _key(wire.model, variables):
        redactor.add_key(key)
    return HttpTransport(url, wire.headers(key), timeout, variables=variables)


def model_url(wire: Wire, variables: Mapping[str, str]) -> str:
    provider = wire.model.provider
    base = wire.model.base_url or variables.get(provider.url_variable) or provider.base_url
    check_url(base, provider.url_variable)
    parts = urlsplit(base)
    prefix = parts.path.rstrip("/").removesuffix(wire.path)
    if wire.path.startswith("/v1/"):  # People copy one base URL between SDKs that disagree on who adds /v1.
        prefix = prefix.removesuffix("/v1")
    return parts._replace(path=prefix + wire.path, fragment="").geturl()


def _key(model: Model, variables: Mapping[str, str]) -> str | None:
    """A vendor's key goes only to the vendor's own URL, or to the URL in the vendor's own variable."""
    own = () if model.base_url else model.provider.key_variables
    names = (model.api_key_env,) if model.api_key_env else own
    for name in names:
        if key := variables.get(name):
            if not (key.isascii() and key.isprintable()) or " " in key:
                raise RehearError(f"{name} holds a space or a character that cannot be part of a key.")
            return key
    if model.api_key_env:
        # The value may be a key that was passed in place of its name.
        raise RehearError("The variable that --api-key-env names is not set, in the environment or in .env.")
    if names:
        raise RehearError(
            f"{model.name} needs {' or '.join(names)}, in the environment or in .env. "
            "A server that needs no key is named with --base-url."
        )
    return None
