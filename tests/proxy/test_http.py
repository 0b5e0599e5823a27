"""RFC 9110 and 9112, and the event-stream format, where SDKs' own requests do not reach."""

import codecs
import gzip
import json
import socket
from urllib.parse import urlsplit

import pytest

from ctxd.proxy.replies import ReplyReader
from tests.proxy.hosts import HTTP, PATHS, Host
from tests.proxy.provider import answer, streaming


def exchanged(url, *lines, method="GET", version="1.1", body=b""):
    """The bytes of the reply, up to where the proxy closes the connection."""
    parts = urlsplit(url)
    start = f"{method} {parts.path}/a HTTP/{version}".encode()
    with socket.create_connection((parts.hostname, parts.port), timeout=30) as connection:
        connection.sendall(b"\r\n".join([start, b"Host: a", *lines, b"", body]))
        return connection.makefile("rb").read()


def written(*lines):
    async def handler(request):
        request.transport.write(b"\r\n".join(lines))
        request.transport.close()
        return await answer()(request)

    return handler


def test_what_any_connection_header_names_stays_behind(provider, url):
    named = (b"Connection: close", b"Connection: X-Hop", b"X-Hop: 1", b"X-End: 1", b"X-End: 2")
    provider.faults.append(written(b"HTTP/1.1 200 OK", *named, b"", b"Whole."))
    reply = exchanged(url, *named, b"Keep-Alive: timeout=5", b"TE: trailers")
    assert list(provider.seen[0].headers.items())[1:] == [("X-End", "1"), ("X-End", "2")]
    assert b"X-Hop" not in reply and reply.count(b"X-End") == 2 and b"Whole." in reply


def test_a_list_may_come_as_several_headers(provider, url):
    betas = [("anthropic-beta", "a"), ("anthropic-beta", "b")]
    Host(url, headers=[*betas, ("Accept-Encoding", "br"), ("Accept-Encoding", "gzip")]).send()
    headers = provider.seen[0].headers
    assert headers.getall("accept-encoding") == ["gzip"]
    assert headers.getall("anthropic-beta") == ["a", "b"]


def test_expect_is_answered_here_and_interim_replies_are_passed_over(provider, url):
    interim = (b"HTTP/1.1 103 Early Hints", b"")
    provider.faults.append(
        written(*interim, b"HTTP/1.1 201 Made", b"Content-Length: 2", b"", b"ok")
    )
    lines = (b"Expect: 100-continue", b"Content-Length: 1", b"Connection: close")
    reply = exchanged(url, *lines, method="PUT", body=b"a")
    assert reply.startswith(b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 201 Made\r\n")
    assert reply.endswith(b"ok") and "Expect" not in provider.seen[0].headers


@pytest.mark.parametrize(
    ("method", "status", "framing"),
    [
        ("HEAD", 200, b"Content-Length: 9"),
        ("HEAD", 200, b"Transfer-Encoding: chunked"),
        ("GET", 204, b"X-Other: 1"),
        ("GET", 304, b"Content-Length: 9"),
    ],
)
def test_a_reply_that_has_no_body_gets_none(provider, url, method, status, framing):
    provider.faults.append(written(b"HTTP/1.1 %d X" % status, framing, b"", b""))
    head, _, body = exchanged(url, b"Connection: close", method=method).partition(b"\r\n\r\n")
    assert head.startswith(b"HTTP/1.1 %d" % status) and not body and b"chunked" not in head


def test_a_stream_ends_for_a_caller_that_knows_no_chunks(provider, url):
    provider.faults.append(streaming(b"data: {}\n\n"))
    assert exchanged(url, b"Connection: keep-alive", version="1.0").endswith(
        b"\r\n\r\ndata: {}\n\n"
    )


def test_a_header_that_is_not_utf_8_does_not_stop_an_exchange(provider, url):
    provider.faults.append(
        written(b"HTTP/1.1 200 Tr\xe8s bien", b"X-Name: Ren\xe9e", b"", b"Whole.")
    )
    reply = exchanged(url, b"Connection: close", b"X-Name: Ren\xe9e")
    assert reply.startswith(b"HTTP/1.1 200") and b"Whole." in reply


def test_a_new_body_does_not_carry_the_old_ones_digest(provider, url):
    host = Host(url, headers={"Content-Digest": "sha-256=:AA==:", "Content-MD5": "AA=="})
    host.work().send()
    host.work(11).send()
    for name in host.headers:
        assert [name in seen.headers for seen in provider.seen] == [True, False]


def test_a_gzip_body_may_have_several_members(provider, url):
    body = json.dumps(Host(url).work(12).body()).encode()
    packed = gzip.compress(body[:99]) + gzip.compress(body[99:])
    HTTP.post(url + PATHS["chat"], content=packed, headers={"Content-Encoding": "GZIP"})
    assert provider.seen[0].tokens < 4500


@pytest.mark.parametrize("location", ["{}/v2/chat/completions", "/v2/chat/completions"])
def test_a_redirect_within_the_upstream_leads_back_to_the_proxy(provider, url, location):
    provider.faults.append(answer(307, headers={"Location": location.format(provider.url)}))
    reply = HTTP.send(Host(url).work(12).request(), follow_redirects=True)
    assert reply.url == f"{url}/v2/chat/completions" and provider.seen[1].tokens < 4500


@pytest.mark.parametrize("location", ["{}/v10", "/v10"])
def test_a_redirect_out_of_the_upstream_names_the_same_place(ctx, provider, location):
    url = ctx.base_url(f"{provider.url}/v1")
    provider.faults.append(answer(307, headers={"Location": location.format(provider.url)}))
    assert HTTP.get(f"{url}/a").headers["location"] == f"{provider.url}/v10"
    ctx.revoke_base_url(url)


def test_a_tuned_gemini_model_is_fitted(provider, url):
    HTTP.post(
        f"{url}/v1beta/tunedModels/a:generateContent", json=Host(url, "gemini").work(12).body()
    )
    assert provider.seen[0].tokens < 4500


EVENTS = (
    b'data:{"type": "message_start",\n: a comment\ndata\n'
    b'data: "message": {"usage": {"input_tokens": 700}}}\nevent: message_start\n\n'
    b": keep-alive\n\n\n"
    b'id: 2\ndata: {"type": "message_delta",\ndata:  "usage": {"output_tokens": 5}}\n\n'
    b"data: [DONE]\n\n"
)
USAGE = {"input_tokens": 700, "output_tokens": 5}
WHOLE = b"\n \n" + json.dumps({"usage": USAGE}, indent=1).encode().replace(b"\n", b"\n\n")
LINES = b'{"done": false}\n%b\n' % json.dumps({"usage": USAGE}).encode()


@pytest.mark.parametrize(
    ("content_type", "body"),
    [
        ("text/event-stream", EVENTS),
        ("application/json", EVENTS),
        ("text/plain", WHOLE),
        ("application/x-ndjson", LINES),
        ("application/json", LINES),
    ],
    ids=["events", "mislabelled events", "mislabelled JSON", "lines", "mislabelled lines"],
)
def test_usage_is_read_however_a_reply_is_spelled_and_split(content_type, body):
    for end in (b"\n", b"\r", b"\r\n"):
        spelled = codecs.BOM_UTF8 + body.replace(b"\n", end)
        for size in (1, 2, 7, len(spelled)):
            for encoding, pack in (("", bytes), ("gzip", gzip.compress)):
                reader = ReplyReader(content_type, encoding)
                for start in range(0, len(spelled), size):
                    reader.feed(pack(spelled[start : start + size]))
                usage, error = reader.ended()
                assert (json.loads(usage)["usage"], error) == (USAGE, "")


def test_an_overflow_in_a_whole_reply_with_status_200_is_tried_again(provider, url):
    error = {"code": "context_length_exceeded", "message": "Your input exceeds the context window."}
    provider.faults.append(
        answer(text=json.dumps({"error": error}), content_type="application/json")
    )
    host = Host(url).work(5)
    # A reply that is slow to begin is passed on, and the next request is smaller.
    assert "choices" in host.send().json() or "choices" in host.send().json()
    assert provider.seen[1].tokens < provider.seen[0].tokens
