"""A request's way to the upstream, and the reply's way back."""

import asyncio
import gzip
import json
import socket
import threading

import httpx
import pytest
import zstandard

from tests.proxy.hosts import HTTP, PATHS, RULE, Host
from tests.proxy.provider import answer, breaks, forever, streaming
from tests.proxy.wires import Say

every_api = pytest.mark.parametrize("api", PATHS)


def counted(ctx, reply):
    return ctx.conversation(reply.headers["x-ctxd-conversation"]).describe().report.tokens_after


@every_api
@pytest.mark.parametrize("stream", [False, True])
def test_a_long_run_fits_and_its_replies_come_back_as_they_were(ctx, provider, url, api, stream):
    provider.window, host = 4500, Host(url, api, stream)
    for _ in range(12):
        reply = host.work().send()
        assert reply.content == provider.seen[-1].sent
    assert len(provider.accepted) == 12 == len(provider.seen)
    assert 0 < breaks(provider.seen) <= 4
    assert RULE.encode() in provider.seen[-1].raw
    assert counted(ctx, reply) == provider.seen[-1].tokens


@every_api
def test_a_request_that_fits_goes_on_byte_for_byte(provider, url, api):
    host = Host(url, api, headers={"Authorization": "Bearer k", "X-Own": "1"}).work()
    if api not in ("anthropic", "gemini"):
        host.history.insert(0, {"role": "system", "content": "Be brief."})
    request = host.request()
    HTTP.send(request)
    (seen,) = provider.seen
    assert (seen.raw, seen.target) == (request.content, PATHS[api])
    assert seen.headers["Host"] == provider.url.removeprefix("http://")
    same = request.headers.keys() - {"host", "connection", "accept-encoding"}
    assert all(seen.headers[name] == request.headers[name] for name in same)
    assert {name.lower() for name in seen.headers} <= request.headers.keys()


def test_the_options_of_prepare_apply(ctx, provider):
    url = ctx.base_url(provider.url, cache=True)
    Host(url, "anthropic").work(5).send()
    assert b"cache_control" in provider.seen[0].raw
    ctx.revoke_base_url(url)


def test_a_chain_that_the_provider_holds_goes_on_and_is_stored_whole(ctx, chat, provider):
    url, body = ctx.base_url(provider.url, conversation=chat.id), {"model": "gpt-4o"}
    for number in range(3):
        provider.script = lambda _, number=number: Say(id=str(number))
        body |= {"input": [{"role": "user", "content": f"Go on {number}."}], "stream": True}
        HTTP.post(url + PATHS["responses"], json=body)
        assert provider.seen[-1].body == body
        body["previous_response_id"] = f"resp_{number}"
    assert chat.history().total >= 5
    ctx.revoke_base_url(url)


@every_api
def test_an_overflow_is_tried_again_before_the_caller_sees_it(ctx, provider, api):
    provider.window = 5000
    host = Host(ctx.base_url(provider.url, max_output=500), api, stream=True).work(11)
    assert host.send().content == provider.seen[-1].sent
    assert provider.seen[0].refusal == "overflow"
    assert ctx.revoke_base_url(host.url)


def test_refused_cache_markers_are_left_out_before_the_caller_sees_it(ctx, provider):
    provider.faults.append(answer(400, text="cache_control: Extra inputs are not permitted"))
    host = Host(ctx.base_url(provider.url, cache=True), "anthropic").work()
    host.send()
    host.work().send()
    assert [b"cache_control" in each.raw for each in provider.seen] == [True, False, False]
    assert ctx.revoke_base_url(host.url)


def test_an_overflow_that_nothing_cures_reaches_the_caller(provider, url):
    provider.window = 10
    assert Host(url).work(3).send(400).json()["error"]["code"] == "context_length_exceeded"
    assert len(provider.seen) <= 4


@pytest.mark.parametrize("late", [False, True])
def test_an_overflow_inside_a_stream_makes_the_next_request_smaller(provider, url, late):
    error = {"code": "context_length_exceeded", "message": "Your input exceeds the context window."}
    failed = json.dumps({"type": "response.failed", "response": {"error": error}})
    opening = [b": hello\n\n", lambda: asyncio.sleep(0.3)] * late
    provider.faults.append(streaming(*opening, f"data: {failed}\n\n".encode()))
    host = Host(url, "responses", stream=True).work(5)
    assert (b"response.failed" in host.send().content) == late
    if late:
        host.send()
    first, second = provider.seen
    assert second.tokens < first.tokens


@every_api
def test_what_cannot_fit_is_the_providers_own_overflow(ctx, daemon, provider, api):
    url = ctx.base_url(provider.url, budget=10)
    reply = Host(url, api).send(400)
    ctx.revoke_base_url(url)
    assert ctx.classify_error(reply.text, status=400).overflow
    assert reply.json().keys() == {"error"} | ({"type"} if api == "anthropic" else set())
    assert "A request was refused" in daemon.home.log.read_text()
    assert not provider.seen


def test_a_body_that_cannot_be_read_goes_on_and_the_reply_says_so(new_daemon, provider):
    # Of its own, since such a body is refused once the tenant has erased anything.
    daemon = new_daemon()
    with daemon.client() as ctx:
        url = ctx.base_url(provider.url)
        for body in (b"{not json", b'{"messages": [7]}', b'{"prompt": "hi"}'):
            provider.faults.append(answer(422, text="no"))
            reply = HTTP.post(url + PATHS["chat"], content=body)
            assert (reply.status_code, reply.text, provider.seen.pop().raw) == (422, "no", body)
            reason = reply.headers["x-ctxd-unfitted"]
            assert f"being fitted: {reason}" in daemon.home.log.read_text()


def test_other_paths_statuses_and_headers_pass_through(provider, url):
    headers = [("Retry-After", "7"), ("Set-Cookie", "a=1"), ("Set-Cookie", "b=2")]
    provider.faults.extend([answer(429, text="slow down", headers=headers)] * 2)
    odd = "/a%2F%0Ab/?q=%20+&q"
    for reply in (Host(url).work().send(429), HTTP.put(url + odd, content=b"\0")):
        assert (reply.text, reply.headers["retry-after"]) == ("slow down", "7")
        assert reply.headers.get_list("set-cookie") == ["a=1", "b=2"]
        HTTP.cookies.clear()
    _, other = provider.seen
    assert (other.method, other.target, other.raw) == ("PUT", odd, b"\0")
    assert "Cookie" not in other.headers
    assert HTTP.head(url).status_code == 200


def test_a_websocket_gets_the_refusal_that_makes_codex_fall_back(provider, url):
    headers = {"Connection": "Upgrade", "Upgrade": "websocket"}
    assert HTTP.get(f"{url}/responses", headers=headers).status_code == 426
    assert not provider.seen


@pytest.mark.parametrize(("name", "pack"), [("gzip", gzip.compress), ("zstd", zstandard.compress)])
def test_compressed_bodies_are_read_both_ways(ctx, provider, url, name, pack):
    packed = gzip.compress(b'{"usage": {"prompt_tokens": 2345}}')
    headers = {"Content-Encoding": "gzip", "Content-Type": "application/json"}
    provider.faults.append(answer(body=packed, headers=headers))
    body = pack(json.dumps(Host(url).work(12).body()).encode())
    headers = {"Content-Encoding": name, "Accept-Encoding": "br, gzip"}
    with HTTP.stream("POST", url + PATHS["chat"], content=body, headers=headers) as reply:
        assert b"".join(reply.iter_raw()) == packed
    (seen,) = provider.seen
    assert seen.tokens < 4500 and "Content-Encoding" not in seen.headers
    assert seen.headers["Accept-Encoding"] == "gzip"
    assert counted(ctx, reply) == 2345


def test_each_piece_is_passed_on_as_it_comes_and_usage_is_read_across_pieces(ctx, provider, url):
    arrived = threading.Semaphore(0)
    pieces = [b'data: {"usa', b'ge": {"prompt_tok', b'ens": 777}}\r', b"\n\r\n"]
    waits = [each for p in pieces for each in (p, lambda: asyncio.to_thread(arrived.acquire))]
    provider.faults.append(streaming(*waits))
    reply, got = HTTP.send(Host(url, stream=True).work().request(), stream=True), []
    for piece in reply.iter_raw():
        got.append(piece)
        arrived.release()
    assert got == pieces
    assert counted(ctx, reply) == 777


@pytest.mark.parametrize(
    ("last", "tokens"),
    [
        ({"input_tokens": None, "output_tokens": 5}, 700),
        ({"input_tokens": 800}, 800),
    ],
)
def test_the_last_count_of_a_stream_holds(ctx, provider, url, last, tokens):
    start = {"type": "message_start", "message": {"usage": {"input_tokens": 700}}}
    events = (start, {"type": "message_delta", "usage": last})
    provider.faults.append(streaming(*(f"data: {json.dumps(e)}\n\n".encode() for e in events)))
    assert counted(ctx, Host(url, "anthropic", stream=True).work().send()) == tokens


@pytest.mark.parametrize("fault", [forever, streaming(b"data: {}\n\n", forever)])
def test_a_caller_that_gives_up_on_a_stall_cancels_the_upstream_request(provider, url, fault):
    Host(url).work().send()
    provider.faults.append(fault)
    with pytest.raises(httpx.ReadTimeout):
        HTTP.post(url + PATHS["chat"], json=Host(url).work().body(), timeout=1)
    assert provider.seen[1].hung_up.wait(30)


@pytest.mark.parametrize("pause", [0, 0.05])
def test_a_reply_that_breaks_off_does_not_look_whole(provider, url, pause):
    pieces = (b"data: {}\n\n", lambda: asyncio.sleep(pause))
    provider.faults.append(streaming(*pieces, then=lambda request: request.transport.close()))
    reply, got = HTTP.send(Host(url, stream=True).work().request(), stream=True), []
    with pytest.raises(httpx.RemoteProtocolError):
        got.extend(reply.iter_raw())
    assert b"".join(got) == pieces[0]


def test_an_upstream_that_is_away_is_a_bad_gateway(ctx):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = ctx.base_url(f"http://127.0.0.1:{unused.getsockname()[1]}")
        error = Host(url, "anthropic").send(502).json()["error"]
    assert error["type"] == "api_error" and "gave no answer" in error["message"]
    ctx.revoke_base_url(url)
