import datetime
import email.utils
import ssl
import threading
import time

import pytest
import trustme
from support.cases import PRICE, case, mixed_cases, write_cases
from support.processes import EVALUATE
from support.runs import live_run, only_row
from support.server import RESET, Reply, Server, answer_anything

import rehear

NOW = {"retry-after-ms": 0}


def failing_first(*replies):
    waiting = list(replies)
    return lambda request: waiting.pop(0) if waiting else answer_anything(request)


@pytest.mark.parametrize(
    ("fault", "cost_known"),
    [
        (Reply({}, 429, NOW), True),
        (Reply(b"<html>", 502, NOW), False),
        (RESET, False),
        (Reply(b"\xff{not json"), False),
    ],
    ids=["429", "502", "reset", "garbage"],
)
def test_a_passing_fault_is_retried_and_both_calls_and_attempts_are_counted(server, fault, cost_known):
    server.respond = failing_first(fault)
    run = live_run([case(1)], prices=PRICE)
    report = run.report
    assert (report.correct, report.usage.requests, report.usage.attempts) == (1, 1, 2)
    assert (report.cost is not None) == cost_known
    assert len(next(run.checkpoints()).exchanges[0].retried) == 1


@pytest.mark.parametrize("retries", [0, 1, 3])
def test_retries_are_bounded(server, retries):
    server.respond = lambda request: Reply({}, 500, NOW)
    assert live_run([case(1)], retries=retries).report.failed == 1
    assert len(server.requests) == retries + 1


def test_a_server_may_forbid_a_retry(server):
    server.respond = lambda request: Reply({}, 500, {"x-should-retry": "false"})
    assert live_run([case(1)]).report.usage.attempts == 1


@pytest.mark.parametrize("header", ["seconds", "milliseconds", "date"])
def test_retry_after_is_honoured(server, header):
    arrivals = []

    def respond(request):
        arrivals.append(time.time())
        later = datetime.datetime.now(datetime.UTC) + datetime.timedelta(seconds=2)
        hint = {
            "seconds": {"Retry-After": 1},
            "milliseconds": {"retry-after-ms": 1000, "Retry-After": 0},
            "date": {"Retry-After": email.utils.format_datetime(later, usegmt=True)},
        }
        return Reply({}, 429, hint[header]) if len(arrivals) == 1 else answer_anything(request)

    server.respond = respond
    assert live_run([case(1)]).report.correct == 1
    assert arrivals[1] - arrivals[0] >= 0.99


def test_every_call_has_a_timeout(server):
    released = threading.Event()
    server.respond = lambda request: released.wait(30) and RESET
    row = only_row(live_run([case(1)], timeout=0.1, retries=0))
    released.set()
    assert (row.code, row.error) == ("timeout", "No response within 0.1 s.")


@pytest.mark.parametrize(
    ("reply", "advice"),
    [
        (Reply({"error": "who?"}, 401), "check the API key"),
        (Reply({"error": "who?"}, 403), "check the API key"),
        (Reply({"error": "what?"}, 404), "check the model's name"),
        (Reply({"error": "pay"}, 402), "quota is spent"),
        (Reply({"error": {"message": "pay", "code": "insufficient_quota"}}, 429), "quota is spent"),
        (Reply({"error": {"message": "Your credit balance is too low"}}, 400), "quota is spent"),
        (Reply({"error": "tomorrow"}, 429, {"Retry-After": 86400}), "a wait of 86,400 s"),
        (Reply({"error": "busy"}, 429, NOW), "Every call is failing"),
    ],
)
def test_a_wrong_key_or_a_spent_quota_stops_within_a_few_calls_and_resumes(server, reply, advice):
    server.respond = lambda request: reply if len(server.requests) > 10 else answer_anything(request)
    with pytest.raises(rehear.Stopped, match=advice):
        live_run(mixed_cases(100), out="run", prices=PRICE)
    assert len(server.requests) <= 10 + 4 * 4

    server.respond = answer_anything
    report = live_run(mixed_cases(100), out="run", resume=True).report
    assert report.failed <= (2 if "Every call" in advice else 0)
    assert (report.cases, report.usage.requests, report.usage.attempts) == (100, 100, len(server.requests))


def test_a_brief_throttle_worded_as_a_quota_is_retried(server):
    server.respond = failing_first(Reply({"error": {"code": "insufficient_quota", "message": "wait"}}, 429, NOW))
    assert live_run([case(1)]).report.correct == 1


def test_a_moderated_request_fails_only_its_case(server):
    server.respond = failing_first(Reply({"error": {"message": "Input was flagged by moderation"}}, 403))
    assert live_run(mixed_cases(5)).report.failed == 1


def test_an_outage_stops_the_run_instead_of_failing_every_case(server):
    server.respond = lambda request: Reply({}, 503, NOW)
    with pytest.raises(rehear.Stopped, match=r"Every case so far has failed.*HTTP 503"):
        live_run(mixed_cases(200))
    assert len(server.requests) < 100


def test_a_server_that_is_not_there_stops_the_run_and_its_url_can_be_put_right(rehear_cli, server):
    with Server() as gone:
        pass
    write_cases(mixed_cases(20))
    assert "Cannot connect to" in rehear_cli(*EVALUATE, "--base-url", gone.url, status=3).stderr
    assert rehear_cli.json(*EVALUATE, "--base-url", server.url, "--resume")["report"]["completed"] == 20


def test_concurrency_backs_off_under_429_and_recovers(server):
    lock, inside, served, busiest = threading.Lock(), [0], [0], {}

    def respond(request):
        with lock:
            limited = served[0] < 150
            if limited and inside[0] >= 4:
                return Reply({}, 429, {"retry-after-ms": 30})
            inside[0] += 1
            served[0] += 1
            busiest[served[0] // 100] = max(busiest.get(served[0] // 100, 0), inside[0])
        time.sleep(0.02)
        with lock:
            inside[0] -= 1
        return answer_anything(request)

    server.respond = respond
    report = live_run(mixed_cases(600), concurrency=32, retries=5).report

    assert report.failed == 0
    assert report.usage.attempts - 600 < 75  # With all 32 kept in flight, most attempts would be refused.
    assert busiest[5] >= 12


def test_a_proxy_variable_is_honoured(server, monkeypatch):
    with Server() as proxy:
        monkeypatch.setenv("HTTP_PROXY", proxy.url)
        assert live_run([case(1)]).report.correct == 1
    assert ([request.path for request in proxy.requests], server.requests) == ([f"{server.url}/v1/systemone"], [])


def test_tls_is_verified_and_a_custom_ca_is_honoured(rehear_cli, monkeypatch):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    secure = Server()
    secure.socket = context.wrap_socket(secure.socket, server_side=True)
    command = (
        "run",
        "route",
        "--model",
        "jev-1.13.0",
        "--base-url",
        secure.url.replace("http", "https"),
        "--retries",
        0,
    )
    given = '{"request": "x", "routes": {"a": "b"}}'
    with secure:
        assert "certificate" in rehear_cli(*command, input=given, status=1).stderr
        authority.cert_pem.write_to_path("ca.pem")
        monkeypatch.setenv("SSL_CERT_FILE", "ca.pem")
        assert '"route": "a"' in rehear_cli(*command, input=given).stdout
