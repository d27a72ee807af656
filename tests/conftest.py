import compileall
import json
import os
import shutil
import subprocess
import sys
from functools import cache, partial
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from support.files import REPOSITORY
from support.needs import required
from support.server import KEY, Server

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("quick")

REHEAR = str(Path(sys.executable).with_name("rehear"))


def pytest_sessionstart():
    """Compile the source as an installer would. Under PYTHONDONTWRITEBYTECODE, each command run would do it again."""
    compileall.compile_dir(REPOSITORY / "src", quiet=2)


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """Each test works in an empty project of its own, with no key that could reach a real provider."""
    (tmp_path / ".git").mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    for name in list(os.environ):
        if name.endswith(("_API_KEY", "_BASE_URL")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("PYTHONWARNDEFAULTENCODING", "1")
    monkeypatch.setenv("PYTHONWARNINGS", "error::EncodingWarning:rehear,ignore::EncodingWarning:lazy_loader")
    return tmp_path


@pytest.fixture(scope="session")
def shared():
    """Other people's data, which the repository does not hold. Its tests fail only if it is there and unusable."""
    folder = REPOSITORY.parent / "shared"
    if not os.path.lexists(folder):
        pytest.skip(f"needs the reference data in {folder}")
    return folder


@pytest.fixture(scope="session")
def llama_server():
    """The URL of a real llama-server on loopback. `.ci/run` starts one."""
    return required(os.environ.get("REHEAR_TEST_LLAMA_URL"), "a llama-server at REHEAR_TEST_LLAMA_URL")


@pytest.fixture(scope="session")
def promptfoo():
    """The real Promptfoo, with the tools to run it where it can reach only loopback. `.ci/run` installs it."""
    return required(shutil.which("unshare") and shutil.which("ip") and shutil.which("promptfoo"), "promptfoo on Linux")


@pytest.fixture(scope="module")
def launch():
    """Starts a browser by name, once. Playwright's sync API holds an event loop, so it must not outlive the module."""
    from playwright.sync_api import sync_playwright
    from support.pages import launched

    with sync_playwright() as playwright:
        yield cache(partial(launched, playwright))


@pytest.fixture
def browser(launch):
    yield (chromium := launch("chromium"))
    for context in chromium.contexts:
        context.close()


@pytest.fixture(params=["chromium", "firefox-esr"])
def each_browser(request, launch):
    return launch(request.param)


@pytest.fixture
def server(monkeypatch):
    """A stand-in for every provider, to which the vendors' variables point."""
    with Server() as running:
        for vendor, suffix in (("TYPESAFE", ""), ("OPENAI", "/v1"), ("ANTHROPIC", "")):
            monkeypatch.setenv(f"{vendor}_BASE_URL", running.url + suffix)
            monkeypatch.setenv(f"{vendor}_API_KEY", KEY)
        yield running


class Cli:
    """The installed command, run as a real process."""

    def __call__(self, *arguments, status=0, **options):
        done = subprocess.run(
            [REHEAR, *map(str, arguments)], capture_output=True, encoding="utf-8", timeout=300, **options
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--json", **options).stdout)

    def start(self, *arguments, **options):
        command = [REHEAR, *map(str, arguments)]
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, encoding="utf-8", **options)


@pytest.fixture
def rehear_cli():
    return Cli()
