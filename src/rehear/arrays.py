"""The one reader of a JSON array that is too long to hold whole.

The standard library says where each item ends, and the item is passed on as it was written. ijson 3.6 cannot do this
job: it turns a lone surrogate into "?", crashes on a very long integer, and takes gigabytes for deep nesting.
"""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import count
from typing import TextIO

from rehear.phrasing import did_you_mean

_CHUNK = 2**16
_SPACE = re.compile(r"[ \t\r\n]*")
_MARK = re.compile(r"[ \t\r\n]*[,:\]}]")
_SCAN = json.JSONDecoder(parse_int=str, parse_float=str).raw_decode


def array_items(text: TextIO, limit: int, under: Sequence[str] = ()) -> Iterator[bytes]:
    """The JSON of each item, of up to `limit` characters, of the array that the keys `under` lead to.

    Raises `ValueError`, which never quotes a value.
    """
    window = _Window(text, limit)
    yield from window.items_under(under, "it")
    if window.peek():
        raise ValueError("something follows the array")


def array_keys(text: TextIO, limit: int) -> list[str]:
    """The keys under which a JSON object holds arrays. Raises `ValueError`."""
    window, found = _Window(text, limit), []
    for key in window.keys("it"):
        if window.peek() == "[":
            found.append(key)
        window.skip(key)
    if window.peek():
        raise ValueError("something follows the object")
    return found


class _Window:
    """The part of a text that has been read, and the place in it."""

    def __init__(self, text: TextIO, limit: int) -> None:
        self._text, self._limit = text, limit
        self._read, self._at = "", 0

    def items_under(self, keys: Sequence[str], name: str) -> Iterator[bytes]:
        if not keys:
            yield from self._items(name)
            return
        seen = []
        for key in self.keys(name):
            seen.append(key)
            if key == keys[0]:
                yield from self.items_under(keys[1:], repr(key))
            else:
                self.skip(key)
        if keys[0] not in seen:
            raise ValueError(f"{name} has no key {keys[0]!r}{did_you_mean(keys[0], seen)}")

    def keys(self, name: str) -> Iterator[str]:
        """Each key of an object. Its value is the caller's to take."""
        if not self._takes("{"):
            raise ValueError(f"{name} is not a JSON object")
        is_closed = self._takes("}")
        while not is_closed:
            if not (self.peek() == '"' and (key := self._value("a key")) and self._takes(":")):
                raise ValueError("a key and a colon must come before each value, or the file is truncated")
            yield json.loads(key)
            if not (is_closed := self._takes("}")) and not self._takes(","):
                raise ValueError("a comma or a } must follow each value, or the file is truncated")

    def skip(self, key: str) -> None:
        """Pass over a value, which may be another long array."""
        if self.peek() == "[":
            for _ in self._items(repr(key)):
                pass
        else:
            self._value(f"the value of {key!r}")

    def _items(self, name: str) -> Iterator[bytes]:
        if not self._takes("["):
            raise ValueError(f"{name} is not a JSON array")
        for number in () if self._takes("]") else count(1):
            yield self._value(f"item {number}").encode()
            if not self._takes(","):
                if self._takes("]"):
                    return
                raise ValueError(f"a comma or a ] must follow item {number}")

    def _value(self, name: str) -> str:
        """A value is whole only once a mark follows it, since a number may go on past the window."""
        self.peek()
        while True:
            read, start = self._read, self._at
            try:
                end = _SCAN(read, start)[1]
                fault = None if _MARK.match(read, end) else f"a comma or a ] must follow {name}"
            except json.JSONDecodeError as error:
                end, fault = len(read), f"{name} is not valid JSON ({error.msg})"
            except RecursionError:
                raise ValueError(f"{name} is nested too deeply") from None
            if (len(read) if fault else end) - start > self._limit:
                raise ValueError(
                    f"{name} is over the limit of {self._limit >> 20} MiB{f', or {fault}' if fault else ''}"
                )
            if not fault:
                self._at = end
                return read[start:end]
            if not self._read_on():
                raise ValueError(f"{fault}, or the file is truncated")

    def _takes(self, mark: str) -> bool:
        if found := self.peek() == mark:
            self._at += 1
        return found

    def peek(self) -> str:
        """What follows any space, which is nothing only at the end of the file."""
        while True:
            if space := _SPACE.match(self._read, self._at):
                self._at = space.end()
            if self._at < len(self._read) or not self._read_on():
                return self._read[self._at : self._at + 1]

    def _read_on(self) -> bool:
        more = self._text.read(max(_CHUNK, len(self._read) - self._at))
        self._read, self._at = self._read[self._at :] + more, 0
        return bool(more)
