"""The one reader of a JSON array that is too long to hold whole.

The standard library says where each item ends, and the item is passed on as it was written. ijson 3.6 cannot do this
job: it turns a lone surrogate into "?", crashes on a very long integer, and takes gigabytes for deep nesting.
"""

import json
import re
from collections.abc import Iterator
from typing import TextIO

_CHUNK = 2**16
_SPACE = " \t\r\n"
_END_OF_ITEM = re.compile(rf"[{_SPACE}]*([,\]])[{_SPACE}]*")


def array_items(text: TextIO, limit: int) -> Iterator[bytes]:
    """The JSON of each item, of up to `limit` characters. Raises `ValueError`, which never quotes the text."""
    scan = json.JSONDecoder(parse_int=str, parse_float=str).raw_decode
    if not (window := _next_text("", text)).startswith("["):
        raise ValueError("it is not a JSON array")
    window, number = _next_text(window[1:], text), 1
    start, is_closed = (1, True) if window.startswith("]") else (0, False)
    while not is_closed:
        try:
            end = scan(window, start)[1]
            mark, fault = _END_OF_ITEM.match(window, end), "a comma or a ] must follow item {}"
        except json.JSONDecodeError as error:
            end, mark, fault = len(window), None, f"item {{}} is not valid JSON ({error.msg})"
        except RecursionError:
            raise ValueError(f"item {number} is nested too deeply") from None
        if (end if mark else len(window)) - start > limit:
            cause = "" if mark else f", or {fault.format(number)}"
            raise ValueError(f"item {number} is over the limit of {limit >> 20} MiB{cause}")
        if mark:
            yield window[start:end].encode()
            start, number, is_closed = mark.end(), number + 1, mark[1] == "]"
        elif more := text.read(max(_CHUNK, len(window) - start)):  # The fault may be only where the window ends.
            window, start = (window[start:] + more).lstrip(_SPACE), 0
        else:
            raise ValueError(f"{fault.format(number)}, or the file is truncated")
    if _next_text(window[start:], text):
        raise ValueError("something follows the array")


def _next_text(window: str, text: TextIO) -> str:
    """What follows any space, which is nothing only at the end of the file."""
    while not (window := window.lstrip(_SPACE)) and (window := text.read(_CHUNK)):
        pass
    return window
