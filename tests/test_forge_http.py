"""Retries, paging and redirects, against servers on loopback."""

import threading
from email.utils import formatdate

import github_openapi
import httpx
import pytest
from forge_server import HANG_UP, Reply, Server
from jsonschema import ValidationError

from ampfix.errors import AmpfixError
from ampfix.forges import retry
from ampfix.forges.http import Api
from ampfix.forges.tokens import Token

NOW = 1_000_000_000
SECRET = "s3cr3t-t0ken"


def always(request):
    return True


@pytest.fixture
def waits(monkeypatch):
    waits = []
    monkeypatch.setattr(retry, "sleep", waits.append)
    monkeypatch.setattr(retry, "time", lambda: NOW)
    return waits


@pytest.fixture
def server():
    with Server(lambda request: Reply(200, ["fine"])) as server:
        yield server


@pytest.fixture
def client():
    with httpx.Client(trust_env=False, verify=False, timeout=60) as client:
        yield client


@pytest.fixture
def api(client, server, waits):
    return Api(client, server.url, Token("MY_TOKEN", SECRET), "the write scope")


@pytest.mark.parametrize(
    ("reply", "wait"),
    [
        (Reply(502, b"<html>"), 0.5),
        (HANG_UP, 0.5),
        (Reply(503, headers={"Retry-After": "7"}), 7),
        (Reply(429, headers={"Retry-After": formatdate(NOW + 9, usegmt=True)}), 9),
        (Reply(429, headers={"Retry-After": "nan"}), 60),
        (Reply(429, headers={"RateLimit-Remaining": 0, "RateLimit-Reset": NOW + 4}), 5),
        (Reply(403, headers={"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": NOW + 20}), 21),
        (Reply(403, {"message": "You have exceeded a secondary rate limit"}), 60),
    ],
)
def test_a_passing_fault_is_waited_out(api, server, waits, reply, wait):
    server.fail(always, reply)
    assert api.call("GET", "/x") == ["fine"]
    assert waits == [wait]


def test_retries_back_off_and_end(api, server, waits):
    server.fail(always, Reply(500, {"message": "oops"}), times=99)
    with pytest.raises(AmpfixError, match=r"500 oops.*gave up after 5 tries"):
        api.call("GET", "/x")
    assert (len(server.requests), waits) == (5, [0.5, 1, 2, 4])


def test_a_rate_limit_that_names_no_time_is_waited_for_twice_as_long_each_time(api, server, waits):
    server.fail(always, Reply(403, {"message": "secondary rate limit"}), times=3)
    with pytest.raises(AmpfixError, match="try again in 4 minutes"):
        api.call("GET", "/x")
    assert waits == [60, 120]


def test_other_faults_do_not_lengthen_the_wait_for_a_rate_limit(api, server, waits):
    server.fail(always, Reply(502, {}), times=2)
    server.fail(always, Reply(403, {"message": "secondary rate limit"}))
    api.call("GET", "/x")
    assert waits == [0.5, 1, 60]


def test_an_empty_reply_is_success(api, server):
    server.answer = lambda request: Reply(204)
    assert api.call("PATCH", "/x", {}) is None
    assert list(api.pages("/x")) == []
    assert api.create("/x", {}, lambda row: row["id"], lambda: 7) == (7, True)


def test_a_server_that_never_answers_is_given_up_on(api, client, server, waits):
    released = threading.Event()
    server.answer = lambda request: released.wait() and HANG_UP
    client.timeout = 0.05
    with pytest.raises(AmpfixError, match="did not answer in time; gave up"):
        api.call("GET", "/x")
    released.set()
    assert len(waits) == 4


def test_a_long_rate_limit_is_reported_and_not_waited_for(api, server, waits):
    server.fail(always, Reply(429, headers={"Retry-After": 1800}))
    with pytest.raises(AmpfixError, match=r"rate limit.*try again in 30 minutes"):
        api.call("GET", "/x")
    assert waits == []


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (Reply(401, {"message": f"{SECRET} is unknown"}), r"in MY_TOKEN \(401 \*\*\* is unknown"),
        (Reply(403, {"error": "insufficient_scope"}), "insufficient_scope.*needs the write scope"),
        (Reply(404, {"message": "404 Not Found"}), r"cannot see it \(404 Not Found\)"),
        (Reply(400, {"message": {"title": ["is\nblank"]}}), "400 title is blank"),
        (Reply(422, {"message": "Failed", "errors": [{"message": "why"}]}), "Failed; why"),
        (Reply(200, b"<html>Sign in"), "does not answer in JSON; check --forge"),
    ],
)
def test_a_refusal_is_explained_and_not_retried(api, server, reply, words):
    server.fail(always, reply)
    with pytest.raises(AmpfixError, match=words):
        api.call("GET", "/x")
    assert len(server.requests) == 1


def test_a_redirect_within_the_origin_keeps_the_method_and_the_body(api, server):
    server.fail(always, Reply(301, headers={"Location": "/moved"}))
    api.call("POST", "/x", {"a": 1})
    last = server.requests[-1]
    assert (last.method, last.path, last.json) == ("POST", "/moved", {"a": 1})


def test_neither_a_redirect_nor_a_page_link_leads_to_another_host(api, server):
    with Server() as other:
        server.fail(always, Reply(307, headers={"Location": f"{other.url}/x"}))
        with pytest.raises(AmpfixError, match=f"redirects to {other.url}"):
            api.call("GET", "/x")
        server.fail(always, Reply(200, ["first"], {"Link": f'<{other.url}/y?page=2>; rel="next"'}))
        assert list(api.pages("/x", state="all")) == ["first", "fine"]
        assert server.requests[-1].target == "/x?state=all&page=2"
        assert other.requests == []


def test_pages_may_be_announced_by_header_and_a_page_is_retried(api, server):
    server.fail(always, Reply(200, ["first"], {"X-Next-Page": 2}))
    server.fail(always, Reply(502))
    assert list(api.pages("/x")) == ["first", "fine"]


def test_loops_end(api, server):
    server.answer = lambda request: Reply(200, [], {"Link": '</x?page=2>; rel="next"'})
    with pytest.raises(AmpfixError, match="pages do not end"):
        list(api.pages("/x"))
    server.answer = lambda request: Reply(302, headers={"Location": "/x"})
    with pytest.raises(AmpfixError, match="too many times"):
        api.call("GET", "/x")


@pytest.mark.tools
def test_the_openapi_check_refuses_what_github_does_not_describe():
    pulls = "/repos/o/r/pulls"
    github_openapi.check_request("POST", pulls, {}, b'{"head": "a", "base": "b"}')
    for method, path, query, body in [
        ("POST", pulls, {}, b'{"head": "a"}'),
        ("POST", pulls, {}, b'{"head": "a", "base": "b", "description": ""}'),
        ("PUT", f"{pulls}/1", {}, b"{}"),
        ("GET", pulls, {"state": "opened"}, b""),
        ("GET", pulls, {"limit": "5"}, b""),
    ]:
        with pytest.raises((AssertionError, ValidationError)):
            github_openapi.check_request(method, path, query, body)
    row = github_openapi.filled("pull-request-simple", {})
    github_openapi.check_reply("GET", pulls, 200, [row])
    for wrong in (row | {"merged": True}, row | {"number": None}, {"number": 1}):
        with pytest.raises(ValidationError):
            github_openapi.check_reply("GET", pulls, 200, [wrong])
