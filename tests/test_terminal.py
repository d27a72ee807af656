"""What a terminal, a pipe and a legacy code page receive."""

import contextlib
import os
import re
import subprocess
import sys

import pytest
from support.cases import case, mixed_cases, write_cases, write_price
from support.processes import EVALUATE
from support.runs import fixture_run
from support.server import Reply

PRICED = (*EVALUATE, "--prices", "price.json")
STYLE = re.compile(rb"\x1b\[[0-9;]*m")


@pytest.fixture(autouse=True)
def files(project, monkeypatch):
    write_cases(mixed_cases(50))
    write_price(inputPerMillion=100)
    monkeypatch.delenv("NO_COLOR", raising=False)


def on_a_terminal(*arguments, **variables):
    main, child = pytest.importorskip("pty").openpty()
    command, shown = [sys.executable, "-m", "rehear", *arguments], b""
    with subprocess.Popen(
        command, stdout=child, stderr=child, env=os.environ | {"TERM": "xterm"} | variables
    ) as process:
        os.close(child)
        with (
            os.fdopen(main, "rb", buffering=0) as screen,
            contextlib.suppress(OSError),
        ):  # Linux ends a terminal with EIO.
            while chunk := screen.read(65536):
                shown += chunk
    assert process.returncode == 0, shown
    return shown


def test_the_bar_shows_rate_spend_and_time_left(server):
    shown = on_a_terminal(*PRICED)
    assert STYLE.search(shown)
    assert re.search(rb"50 of 50  [\d,.]+(/s| s each)  \$0.5 spent \d\d:\d\d left", STYLE.sub(b"", shown))


def test_no_color_and_a_legacy_code_page_get_a_plain_bar(server):
    shown = on_a_terminal(*PRICED, NO_COLOR="1", PYTHONIOENCODING="cp437")
    assert b"50 of 50" in shown
    assert (STYLE.search(shown), shown.isascii(), b"\\u" in shown) == (None, True, False)


def test_a_pipe_gets_no_bar_and_no_escape_code(rehear_cli, server):
    done = rehear_cli(*PRICED, env=os.environ | {"FORCE_COLOR": "1"})
    assert (done.stderr, "\x1b" in done.stdout, "40  of  50" in done.stdout) == ("", False, True)


def test_text_that_a_code_page_lacks_or_a_terminal_would_obey_is_spelt_out():
    fixture_run([case(1, "legal", id="\u65e5\x1b[2J")], out="run")
    assert b"\\u65e5\\x1b[2J" in on_a_terminal("report", "run", PYTHONIOENCODING="cp1252")
    assert b"\\u" not in on_a_terminal("split", "--help", PYTHONIOENCODING="cp1252")


def test_text_cannot_restyle_a_terminal_or_crash_a_legacy_one(rehear_cli, server, monkeypatch):
    server.respond = lambda request: Reply({"error": "\x1b[31m\N{COLLISION SYMBOL}\ud800"}, 400)
    write_cases([case(1, id="\x1b]0;title\x07")])
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    printed = rehear_cli(*EVALUATE, status=1).stdout + rehear_cli("report", "run").stdout
    assert "\x1b" not in printed
    assert r"\x1b[31m\U0001f4a5" in printed
    assert rehear_cli.json("report", "run")["failures"][0]["id"] == "\x1b]0;title\x07"
