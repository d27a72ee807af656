"""From a model to the protocol that it speaks."""

from rehear.jsonio import dumps
from rehear.models.anthropic import AnthropicMessages
from rehear.models.model import Model, Protocol
from rehear.models.openai import OpenAIChat
from rehear.models.system_one import SystemOne
from rehear.models.wire import ApplicationWire, Wire

_WIRES: dict[Protocol, type[Wire]] = {
    "system-one": SystemOne,
    "openai": OpenAIChat,
    "anthropic": AnthropicMessages,
    "black-box": ApplicationWire,
}


def wire_for(model: Model | str) -> Wire:
    model = (Model(model) if isinstance(model, str) else model).resolved()
    protocol = model.provider.protocol
    return (_WIRES[protocol] if isinstance(protocol, str) else protocol)(model)


def wire_beside(own: Wire, model: Model | str) -> Wire:
    if (key := dumps(model)) not in own.others:
        own.others[key] = wire_for(model)
    return own.others[key]
