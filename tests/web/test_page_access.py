"""What a page, and the text in it, can and cannot do in Chromium."""

import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from tests.condensing import prepared
from tests.daemons import wait_until
from tests.histories import Script

pytestmark = pytest.mark.web

MARKUP = '<img src=x onerror="document.title=1"><script>document.title=1</script><marquee>hi'
DELETE = """([address, token, id]) =>
    fetch(`${address}/ctxd.v1.ConversationService/DeleteConversation`, {
        method: "POST",
        headers: {"content-type": "application/json", authorization: `Bearer ${token}`},
        body: JSON.stringify({conversationId: id}),
    }).then((reply) => reply.json(), (error) => error.name)"""


@pytest.fixture
def other_site(tmp_path):
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_markup_stays_text_and_nothing_is_loaded_from_elsewhere(daemon, ctx, page, show):
    chat, hosts = ctx.conversation(MARKUP), set()
    chat.prepare(Script("anthropic", task=MARKUP).step(MARKUP, text=MARKUP).body())
    chat.offload(f"{MARKUP}\n" * 100)
    page.on("request", lambda request: hosts.add(request.url.split("/")[2]))
    injected = page.locator("body img, body script, marquee")
    show(daemon, MARKUP)
    expect(page.get_by_role("heading", level=1)).to_have_text(MARKUP)
    page.get_by_role("option").filter(has_text=MARKUP).first.click()
    expect(page.get_by_role("dialog").locator("pre")).to_have_text(MARKUP)
    assert not injected.count()
    page.keyboard.press("Escape")
    page.get_by_role("link", name="Offloaded").click()
    page.get_by_role("searchbox", name="Search offloaded").fill("marquee")
    page.get_by_role("button", name=MARKUP).first.click()
    expect(page.locator("pre")).to_contain_text(MARKUP)
    assert not injected.count()
    assert page.title() == "ctxd inspector"
    assert hosts == {page.url.split("/")[2]}


def test_a_foreign_origin_is_refused_until_it_is_allowed(daemon, chat, page, other_site):
    prepared(chat, steps=1)
    address, token = daemon.run("ui", "--no-open").stdout.strip().split("/#token=")
    page.goto(other_site)
    assert page.evaluate(DELETE, [address, token, chat.id]) == "TypeError"
    assert chat.describe().revision
    daemon.run("ui", "--no-open", "--allow-origin", other_site)
    assert page.evaluate(DELETE, [address, "wrong", chat.id])["code"] == "unauthenticated"
    assert page.evaluate(DELETE, [address, token, chat.id]) == {"deleted": True}


def test_the_token_is_needed_and_leaves_the_address_bar(daemon, page):
    link = daemon.run("ui", "--no-open").stdout.strip()
    page.goto(link.partition("#")[0])
    expect(page.get_by_role("alert")).to_contain_text("Run `ctxd ui`")
    page.goto(link)
    expect(page.get_by_role("link", name="Settings")).to_be_visible()
    expect(page).to_have_url(link.partition("#")[0])


def test_more_tabs_than_a_browser_has_connections_all_stay_live(daemon, chat, page, show):
    script, _ = prepared(chat, steps=1)
    show(daemon, chat.id)
    tabs = [page.context.new_page() for _ in range(7)]
    for tab in tabs:
        tab.goto(page.url)
        expect(tab.get_by_role("figure")).to_contain_text("Turn 1")
    chat.prepare(script.steps(1).body())
    for tab in tabs:
        expect(tab.get_by_role("figure")).to_contain_text("Turn 2")


def test_an_open_page_keeps_an_on_demand_daemon_alive(new_daemon, page, show):
    daemon = new_daemon(env={"CTXD_IDLE_TIMEOUT": "4"})
    show(daemon)
    page.wait_for_timeout(6000)
    assert daemon.home.running()
    page.close()
    wait_until(lambda: not daemon.home.running())


def test_the_page_says_when_the_daemon_has_stopped(new_daemon, page, show):
    daemon = new_daemon()
    show(daemon)
    expect(page.get_by_text("No conversations yet.")).to_be_visible()
    daemon.run("stop")
    expect(page.get_by_role("alert")).to_contain_text("The daemon does not answer")
