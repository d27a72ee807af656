"""The way to a server: proxies, certificates, and a clean exit."""

import os
import socket
import ssl
import subprocess
import sys
from pathlib import Path

import pytest
import trustme
from support.cases import case
from support.runs import live_run
from support.server import Reply, Server

import rehear

LINGERING = f"""
import asyncio, atexit, threading, time
atexit.register(lambda: at_exit())
import rehear

class Loop(asyncio.SelectorEventLoop):
    '''Whoever wakes it is still inside Python long afterwards, as on a busy machine.'''

    def call_soon_threadsafe(self, *arguments, **options):
        handle = super().call_soon_threadsafe(*arguments, **options)
        for _ in range(50):
            time.sleep(0.001)
        return handle

def at_exit(): ...

async def decide():
    return await decider({case(1)["input"]!r})

async def for_ever():
    while True:
        await decide()
        answered.set()

async def crowd():
    await asyncio.gather(*(for_ever() for _ in range(8)))

answered = threading.Event()
PREAMBLE
decider = rehear.Decider("route", model="jev-1.13.0", retries=0)
"""
ONCE = "Loop().run_until_complete(decide())"
OWN_POOL = """
from pyreqwest import client, runtime
runtime.runtime_worker_threads(4)
client.ClientBuilder().runtime_multithreaded(True).build()
"""
IN_FLIGHT = "threading.Thread(target=Loop().run_until_complete, args=(crowd(),), daemon=True).start(); answered.wait()"


@pytest.mark.parametrize(
    ("preamble", "ending"),
    [
        pytest.param("", ONCE, id="left open"),
        pytest.param("", f"{ONCE}; asyncio.run(decider.close())", id="closed"),
        pytest.param("", f"def at_exit(): {ONCE}", id="in an exit handler"),
        pytest.param("", IN_FLIGHT, id="in flight on a daemon thread"),
        pytest.param(OWN_POOL, ONCE, id="beside the application's pyreqwest"),
    ],
)
def test_a_process_ends_cleanly_just_after_a_response(server, preamble, ending):
    script = LINGERING.replace("PREAMBLE", preamble) + ending
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, b"")
    assert server.requests


def dotenv(**variables):
    Path(".env").write_text("".join(f"{name}={value}\n" for name, value in variables.items()), encoding="utf-8")


def at(url):
    return rehear.Model("jev-1.13.0", base_url=url)


def failure(url):
    with pytest.raises(rehear.ModelError) as raised:
        rehear.decide("route", case(1)["input"], model=at(url), retries=0)
    return str(raised.value)


@pytest.mark.parametrize("name", ["HTTP_PROXY", "http_proxy", "ALL_PROXY"])
def test_a_proxy_in_dotenv_is_used_from_python(server, name):
    before = dict(os.environ)
    with Server() as proxy:
        dotenv(**{name: proxy.url.replace("http://", "me:hunter2@")})
        assert live_run([case(1)]).report.correct == 1
    (request,) = proxy.requests
    assert (request.headers["proxy-authorization"], server.requests) == ("Basic bWU6aHVudGVyMg==", [])
    assert dict(os.environ) == before


def test_the_environments_proxy_comes_before_that_of_dotenv(server, monkeypatch):
    with Server() as first, Server() as second:
        monkeypatch.setenv("http_proxy", first.url)
        dotenv(HTTP_PROXY=second.url)
        live_run([case(1)])
    assert (len(first.requests), second.requests) == (1, [])


@pytest.mark.parametrize(
    ("host", "exempt", "direct"),
    [
        ("127.0.0.1", "*", True),
        ("127.0.0.1", "localhost, 127.0.0.1", True),
        ("127.0.0.1", "127.0.0.0/8", True),
        ("127.0.0.1", "127.0.0.2,::1", False),
        ("localhost", ".LOCALHOST", True),
        ("localhost", "host", False),
    ],
)
def test_no_proxy_in_dotenv_exempts_a_host(server, monkeypatch, host, exempt, direct):
    with Server() as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.url)
        dotenv(NO_PROXY=exempt)
        live_run([case(1)], model=at(f"http://{host}:{server.server_port}"))
    assert (len(server.requests), len(proxy.requests)) == (direct, not direct)


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_dead_proxy_is_named_without_its_password(server, scheme):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        dotenv(ALL_PROXY=f"http://me:hunter2@{address}")
        message = failure(server.url.replace("http", scheme))
    assert f"Cannot connect to the proxy http://{address} (ALL_PROXY): " in message
    assert "hunter2" not in message


def test_a_proxy_that_refuses_is_named(server):
    with Server(lambda request: Reply(status=407)) as proxy:
        dotenv(ALL_PROXY=proxy.url)
        assert f"the proxy {proxy.url} (ALL_PROXY): it asks for a user name" in failure(server.url)
        secure = server.url.replace("http", "https")
        assert f"{secure}/v1/systemone through the proxy {proxy.url}" in failure(secure)


def test_a_bundle_of_authorities_in_dotenv_is_trusted_from_python(monkeypatch):
    monkeypatch.delenv("SSL_CERT_FILE", raising=False)
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    secure = Server()
    secure.socket = context.wrap_socket(secure.socket, server_side=True)
    url = secure.url.replace("http", "https")
    with secure:
        assert "certificate" in failure(url)
        dotenv(SSL_CERT_FILE="bundle.pem")
        with pytest.raises(rehear.RehearError, match=r"Cannot read SSL_CERT_FILE, bundle\.pem"):
            live_run([case(1)], model=at(url))
        Path("bundle.pem").write_bytes(trustme.CA().cert_pem.bytes() + authority.cert_pem.bytes())
        assert live_run([case(1)], model=at(url)).report.correct == 1
