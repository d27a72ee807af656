"""Holding offline work to its promise. This guards against a stray call in a recipe; it is no sandbox."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

_EVENTS = frozenset(
    f"socket.{name}" for name in ("connect", "sendto", "sendmsg", "getaddrinfo", "gethostbyname", "gethostbyaddr")
)
_blocks: list[None] = []


def is_blocked() -> bool:
    return bool(_blocks)


@contextmanager
def blocked() -> Iterator[None]:
    """Refuse every connection and name look-up that goes through Python's sockets, in any thread."""
    _install_hook()
    _blocks.append(None)
    try:
        yield
    finally:
        _blocks.pop()


@cache
def _install_hook() -> None:
    def refuse(event: str, arguments: object) -> None:
        # On Windows an event loop wakes itself through a pair of connected sockets.
        if _blocks and event in _EVENTS and not sys._getframe(1).f_code.co_name.endswith("socketpair"):
            raise PermissionError("The network is blocked while rehear works offline. Use ctx.call for outside calls.")

    sys.addaudithook(refuse)  # It cannot be removed, so it stays and does nothing.
