"""What a base URL may do, who may have one, and how long it lasts."""

import http.client
import json
import random
import ssl
import subprocess
import sys
from urllib.parse import urlsplit

import psutil
import pytest
from sqlalchemy import text

from ctxd import Client
from ctxd.access import TokenFile
from ctxd.store.packing import unpack
from tests.daemons import refused, sqlite_only, wait_until
from tests.proxy.hosts import HTTP, PATHS, Host
from tests.proxy.provider import Provider, answer, forever, streaming

KEY = "sk-only-for-the-provider"


def ports(daemon):
    open_ones = psutil.Process(daemon.home.running().pid).net_connections("tcp")
    return [tuple(each.laddr) for each in open_ones if each.status == psutil.CONN_LISTEN]


def raw_status(url, target, **headers):
    connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=30)
    connection.request("POST", target, headers=headers)
    return connection.getresponse().status


@pytest.mark.faults
def test_a_url_is_made_when_asked_for_outlasts_the_daemon_and_can_be_revoked(new_daemon, provider):
    daemon = new_daemon()
    daemon.start()
    assert ports(daemon) == []
    url = daemon.run("proxy", provider.url.upper() + "/", "--window", 5000).stdout.strip()
    assert ports(daemon) == [("127.0.0.1", urlsplit(url).port)]
    host = Host(url, headers={"Authorization": f"Bearer {KEY}"})
    id = host.turn()
    HTTP.post(f"{url}{PATHS['gemini']}?key={KEY}", json={"contents": 1})

    daemon.restart()
    assert host.turn() == id
    with daemon.client() as ctx:
        assert ctx.base_url(provider.url, window=5000) == url
        (listed,) = ctx.base_urls().base_urls
        assert (listed.url, listed.upstream, listed.requests) == (url, provider.url, 2)
        assert listed.id in daemon.run("proxy", "--list").stdout
        daemon.run("proxy", "--revoke", listed.id)
        assert ports(daemon) == [] and not ctx.revoke_base_url(url)
        assert urlsplit(ctx.base_url(provider.url, window=5000)).path != urlsplit(url).path
    files = [path for path in daemon.home.path.rglob("*") if path.is_file()]
    assert not [path for path in files if KEY.encode() in path.read_bytes()]
    assert urlsplit(url).path[1:] not in daemon.home.log.read_text()


@pytest.mark.faults
def test_a_url_keeps_an_on_demand_daemon_up_while_its_owner_lives(new_daemon, provider):
    daemon = new_daemon(env={"CTXD_IDLE_TIMEOUT": "1"})
    code = f"import ctxd; print(ctxd.Client().base_url({provider.url!r}), flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(
        [sys.executable, "-c", code], env=daemon.env, text=True, **pipes
    ) as owner:
        url = owner.stdout.readline().strip()
        with pytest.raises(psutil.TimeoutExpired):
            psutil.Process(daemon.home.running().pid).wait(2)
        Host(url).send()
        owner.stdin.write("\n")
    wait_until(lambda: not daemon.home.running())


SCHEMA = {"type": "object", "properties": {"headers": {"description": "An argument."}}}
REMOTE = {"type": "mcp", "server_label": "m", "authorization": KEY, "headers": {"X-Key": KEY}}
TRANSPORT = {"streamableHttpTransport": {"headers": {"X-Key": KEY}}}


@pytest.mark.parametrize(
    ("api", "fields"),
    [
        ("anthropic", {"mcp_servers": [{"type": "url", "name": "m", "authorization_token": KEY}]}),
        ("responses", {"tools": [REMOTE, {"type": "function", "name": "a", "parameters": SCHEMA}]}),
        ("gemini", {"tools": [{"mcpServers": [{"name": "m"} | TRANSPORT]}]}),
        ("chat", {"api_key": KEY, "extra_headers": {"X-Key": KEY}}),
    ],
)
def test_keys_in_a_body_go_on_and_are_not_stored(daemon, provider, url, api, fields):
    body = Host(url, api).work(12).body() | fields
    id = HTTP.post(url + PATHS[api], json=body).headers["x-ctxd-conversation"]
    assert fields.items() <= provider.seen[0].body.items()
    # What is stored is compressed, so a search of the file would find nothing.
    query = "select data from properties join conversations on conversation = key where id = :id"
    with daemon.database() as database, database.reading() as connection:
        stored = b"".join(map(unpack, connection.scalars(text(query), {"id": id})))
    assert KEY.encode() not in stored
    assert (b"An argument." in stored) == (api == "responses")


def test_a_request_reaches_nothing_but_its_urls_upstream(ctx, provider):
    with Provider() as other:
        url, elsewhere = ctx.base_url(f"{provider.url}/v1"), urlsplit(other.url).netloc
        token = urlsplit(url).path
        for target in ("/", "/v1/messages", "/" + "0" * 40, f"{token}@{elsewhere}/", other.url):
            assert raw_status(url, target) == 404
        for path in ("/../admin", "/a/%2e%2E/b", "/..%2fadmin"):
            assert raw_status(url, token + path) == 400
        assert not provider.seen

        provider.faults.append(answer(307, headers={"Location": other.url}))
        assert raw_status(url, f"{token}//{elsewhere}/", Host=elsewhere) == 307
        assert provider.seen[0].target == f"/v1//{elsewhere}/" and not other.seen
        ctx.revoke_base_url(url)


@pytest.mark.parametrize("header", [{"Origin": "null"}, {"Sec-Fetch-Site": "cross-site"}])
def test_web_pages_are_refused(provider, url, header):
    Host(url, headers=header).send(403)
    assert HTTP.options(url, headers=header).status_code == 403
    assert not provider.seen


@pytest.mark.parametrize(
    "upstream",
    ["", "localhost:1", "file:///a", "http://", "http://a b", "http://a:port", f"http://u:{KEY}@a"],
)
def test_an_upstream_must_be_a_plain_url(ctx, upstream):
    with refused("INVALID_UPSTREAM") as caught:
        ctx.base_url(upstream)
    assert KEY not in caught.value.message


@pytest.mark.parametrize("path", ["/v1/chat/completions/", "/v1/messages", "/v1/responses"])
def test_an_endpoint_is_no_upstream(ctx, provider, path):
    with refused("INVALID_UPSTREAM"):
        ctx.base_url(provider.url + path)


def test_options_that_no_request_could_meet_are_refused_at_once(ctx, provider):
    with refused("NO_ROOM"):
        ctx.base_url(provider.url, window=1000, max_output=1000)


def test_the_limits_on_size_are_grpcs(provider, url):
    target = urlsplit(url).path + PATHS["chat"]
    assert raw_status(url, target, **{"Content-Length": str(2**26 + 1)}) == 413
    endless = (bytes(2**20) for _ in range(65))
    assert HTTP.post(url + PATHS["chat"], content=endless).status_code == 413
    deep = b'{"messages": [{"role": "user", "content": %b}]}' % (b"[" * 300 + b"]" * 300)
    assert HTTP.post(url + PATHS["chat"], content=deep).headers["x-ctxd-error"] == "TOO_DEEP"
    assert not provider.seen


def test_a_network_caller_has_only_named_upstreams_and_its_own_quota(new_daemon, provider):
    settings = f'[proxy]\nupstreams = ["{provider.url}/v1/"]\n[quotas]\nmax_streams = 1\n'
    daemon = new_daemon(settings=settings, env={"CTXD_LISTEN": "127.0.0.1:0"})
    token = daemon.token("default")
    with daemon.client() as local, Client(daemon.listen_address(), token=token) as remote:
        private = local.base_url(provider.url)
        with refused("UPSTREAM_NOT_ALLOWED"):
            remote.base_url(provider.url)
        url = remote.base_url(f"{provider.url}/v1")
        assert [each.url for each in remote.base_urls().base_urls] == [url]
        assert not remote.revoke_base_url(private)
        provider.faults.append(streaming(b"data: {}\n\n", forever))
        with HTTP.stream("GET", url) as held:
            assert (held.status_code, HTTP.get(url).status_code) == (200, 429)
        wait_until(lambda: HTTP.get(url).status_code == 200)
        with Client(daemon.listen_address(), token=daemon.token("other")) as other:
            revoked = other.base_url(f"{provider.url}/v1")
        assert HTTP.get(revoked).status_code == 200
        TokenFile(daemon.home.tokens).revoke(lambda grant: grant.tenant == "other")
        assert (HTTP.get(revoked).status_code, HTTP.get(url).status_code) == (404, 200)
        daemon.home.settings.write_text("")
        wait_until(lambda: HTTP.get(url).status_code == 403)


def test_erased_text_is_never_sent_again(new_daemon, provider):
    with new_daemon().client() as ctx:
        host = Host(ctx.base_url(provider.url), "anthropic").work().work(text=f"token={KEY}").work()
        ctx.conversation(host.turn()).redact(4)
        provider.seen.clear()
        host.turn()
        host.twin(5).turn()
        host.twin(headers={"thread-id": "new"}).turn()
        restarted = host.twin(history=[*Host(host.url, "anthropic").history, *host.history[3:]])
        assert restarted.turn() == restarted.turn() != host.turn()
        HTTP.post(f"{host.url}/v1/messages/count_tokens", json=host.body())
        unreadable = json.dumps(host.body() | {"messages": [*host.history, 7]})
        assert HTTP.post(host.url + PATHS["anthropic"], content=unreadable).status_code == 400
    assert len(provider.seen) == 7
    assert not [seen for seen in provider.seen if KEY.encode() in seen.raw]


@pytest.mark.parametrize("replies", [0, 1])
def test_a_text_may_be_erased_before_its_conversation_is_stored(new_daemon, provider, replies):
    with new_daemon().client() as ctx:
        host = Host(ctx.base_url(provider.url)).work(replies).say(f"Use {KEY}.")
        assert "x-ctxd-conversation" not in host.send().headers
        ctx.erase_text(KEY)
        provider.seen.clear()
        host.send()
        stored = ctx.conversation(host.turn()).history()
    assert not [seen for seen in provider.seen if KEY.encode() in seen.raw]
    assert KEY not in str(stored)


@pytest.mark.faults
def test_a_tenant_with_no_room_is_still_served_without_what_it_erased(new_daemon, provider):
    settings = f'[proxy]\nupstreams = ["{provider.url}"]\n[quotas]\nmax_storage_mb = 1\n'
    daemon = new_daemon(settings=settings, env={"CTXD_LISTEN": "127.0.0.1:0"})
    token = daemon.token("default")
    with Client(daemon.listen_address(), token=token) as remote:
        host = Host(remote.base_url(provider.url), "anthropic").work(text=f"token={KEY}")
        chat = remote.conversation(host.turn())
        remote.erase_text(KEY)
        chat.offload(random.Random(0).randbytes(2**21).hex())
        reply, stored = HTTP.send(host.work().request()), chat.history().total
    assert (reply.status_code, reply.headers["x-ctxd-unfitted"]) == (200, "STORAGE_QUOTA")
    assert KEY.encode() not in provider.seen[1].raw and stored < len(host.history)


@sqlite_only
@pytest.mark.faults
def test_nothing_is_sent_while_erasures_and_revocations_cannot_be_read(new_daemon, provider):
    daemon = new_daemon()
    with daemon.client() as ctx:
        host = Host(ctx.base_url(provider.url))
    away = daemon.home.database.rename(daemon.home.database.with_name("away"))
    assert host.send(500).headers["x-ctxd-error"] == "DATABASE_MOVED" and not provider.seen
    away.rename(daemon.home.database)
    host.turn()


@pytest.mark.faults
def test_a_socks_proxy_is_named_and_sent_nothing(new_daemon, provider):
    socks = provider.url.replace("http", "socks5")
    with new_daemon(env={"http_proxy": socks, "no_proxy": ""}).client() as ctx:
        reply = Host(ctx.base_url(provider.url)).send(500)
    assert reply.headers["x-ctxd-error"] == "SOCKS_PROXY" and not provider.seen


@pytest.mark.faults
def test_the_environments_proxy_and_authorities_apply(new_daemon, provider, tmp_path, ctx):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    make = ["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", *subject]
    subprocess.run([*make, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with Provider(tls=tls) as secure, Provider() as behind:
        env = {"NODE_EXTRA_CA_CERTS": str(certificate), "http_proxy": provider.url}
        env |= {"https_proxy": provider.url, "no_proxy": urlsplit(secure.url).netloc}
        with new_daemon(env=env).client() as own:
            Host(own.base_url(secure.url)).send()
            Host(own.base_url(behind.url)).send()
        assert [seen.target for seen in provider.seen] == [behind.url + PATHS["chat"]]
        assert len(secure.seen) == 1 and not behind.seen
        untrusting = ctx.base_url(secure.url)
        Host(untrusting).send(502)
        ctx.revoke_base_url(untrusting)
