"""Requests name no conversation, and must not disturb each other's."""

import itertools

import pytest

from tests.proxy.hosts import HTTP, PATHS, Host
from tests.proxy.provider import breaks

SESSION = {"X-Claude-Code-Session-Id": "s1"}
hinted_or_not = pytest.mark.parametrize("headers", [{}, SESSION, {"thread-id": "t"}])


def ids(ctx):
    return {each.id for each in ctx.conversations().conversations}


def after_a_cut(provider, host):
    """Run until a cut has just been made, so that the next few turns need none."""
    found = {host.turn(), host.turn()}
    while provider.seen[-1].extends(provider.seen[-2]):
        found.add(host.turn())
    assert len(found) == 1
    return found.pop()


def test_one_off_requests_are_not_listed(ctx, url):
    before = ids(ctx)
    for number in range(5):
        Host(url, headers=SESSION if number % 2 else {}).send()
    verdict = Host(url).work(2).say("Is this a loop?").body()
    reply = HTTP.post(
        url + PATHS["chat"], json=verdict | {"response_format": {"type": "json_object"}}
    )
    assert "x-ctxd-tokens" in reply.headers
    assert ids(ctx) == before


@pytest.mark.parametrize("api", ["chat", "anthropic", "responses"])
def test_examples_and_transcripts_are_not_listed_but_a_chat_is(ctx, url, api):
    def replied(host):
        host.history.append({"role": "assistant", "content": "Yes."})
        return host

    before, examples = ids(ctx), replied(replied(Host(url, api)).say("And this?"))
    for number in range(3):
        examples.twin().say(f"Case {number}?").send()
        replied(Host(url, api).work(2)).say("Sum this up.").send()
    assert ids(ctx) == before
    for chat in (Host(url, api), examples.twin().say("Resumed.")):
        chat.send()
        id = replied(chat).say("Go on.").send().headers["x-ctxd-conversation"]
        assert ctx.conversation(id).history().total == len(chat.history)


@hinted_or_not
def test_titles_subagents_and_side_questions_leave_a_run_alone(provider, url, headers):
    main = Host(url, headers=headers)
    id, last = after_a_cut(provider, main), provider.seen[-1]
    Host(url, headers=headers).send()
    assert Host(url, headers=headers | {"x-claude-code-agent-id": "a"}).turn() != id
    main.twin().say("Suggest a next prompt.").send()
    assert main.turn() == id
    assert provider.seen[-1].extends(last)


@pytest.mark.parametrize("shared_steps", [0, 2, 9])
@pytest.mark.parametrize("hints", [({}, {}), ({"thread-id": "a"}, {"thread-id": "b"})])
def test_two_agents_that_begin_alike_each_keep_their_cache(provider, url, shared_steps, hints):
    first = Host(url, headers=hints[0]).work(shared_steps)
    pair = [first, first.twin(headers=hints[1])]
    for host in pair:
        host.send()
    found = [[host.turn() for host in pair] for _ in range(10)]
    assert found[2:] == [found[-1]] * 8 and len(set(found[-1])) == 2
    for line in (provider.seen[0::2], provider.seen[1::2]):
        cuts = sum(new.tokens < old.tokens for old, new in itertools.pairwise(line))
        assert 0 < breaks(line) == cuts <= 4


@hinted_or_not
def test_a_line_that_goes_on_after_a_rewind_has_its_plan_still(ctx, provider, url, headers):
    host = Host(url, headers=headers)
    id, last = after_a_cut(provider, host), provider.seen[-1]
    rewound = host.twin(5)
    assert (after_a_cut(provider, rewound) == id) == bool(headers)
    other = provider.seen[-1]
    assert host.turn() and provider.seen[-1].extends(last)
    assert rewound.turn() != host.turn() and provider.seen[-2].extends(other)


def test_a_host_that_rewrites_its_history_keeps_one_conversation(url):
    host = Host(url).work()
    assert len({host.twin().work(2).turn() for _ in range(4)}) == 1


def test_a_host_that_shortens_its_old_outputs_keeps_one_conversation(provider, url):
    host = Host(url)
    id = after_a_cut(provider, host)
    for index in (2, 4, -3):
        host.history[index] = host.history[index] | {"content": "[cleared]"}
        assert host.turn() == id


@pytest.mark.parametrize("later", [{}, SESSION])
def test_a_resumed_run_keeps_its_cache(ctx, provider, url, later):
    host = Host(url)
    id, last = after_a_cut(provider, host), provider.seen[-1]
    again = ctx.base_url(provider.url, window=5000, max_output=500, group="resumed")
    resumed = host.twin(url=again, headers=later).turn()
    assert provider.seen[-1].extends(last) and (resumed == id) == (not later)
    assert ctx.base_urls("resumed").conversation_ids == [resumed]
    ctx.revoke_base_url(again)


def test_a_named_conversation_gets_every_turn_but_no_title(ctx, chat, provider, tmp_path):
    chat.pin("Answer in Dutch.")
    host = Host(ctx.base_url(provider.url, conversation=chat.id, workspace=tmp_path))
    host.send()
    assert chat.history().total == 1
    host.work(2).send()
    Host(host.url).send()
    assert chat.history().total == 5
    assert all(b"Answer in Dutch." in seen.raw for seen in provider.seen)
    (tmp_path / "a.txt").write_text("a")
    chat.record_file(tmp_path / "a.txt", "read")
    assert chat.file_states() == {"a.txt": "current"}
    ctx.revoke_base_url(host.url)


@pytest.mark.faults
def test_replicas_serve_each_others_urls_and_conversations(new_replicas, provider):
    clients = [each.client() for each in new_replicas(2)]
    urls = [each.base_url(provider.url, window=5000, max_output=500) for each in clients]
    host, found = Host(urls[0]), set()
    for step in range(12):
        host.url = urls[step % 2]
        found.add(host.turn())
    assert len(found) == 1 and 0 < breaks(provider.seen) <= 4
    assert clients[0].revoke_base_url(urls[1])
    host.send(404)


@pytest.mark.parametrize("is_erased", [False, True])
def test_a_line_goes_on_from_a_turn_whose_plan_is_no_longer_the_newest(
    ctx, provider, url, is_erased
):
    host = Host(url, headers=SESSION)
    after_a_cut(provider, host)
    rewound = host.twin(5)
    id = after_a_cut(provider, rewound)
    if is_erased:
        # Text of this host's own, since every new conversation through the proxy keeps it out.
        ctx.erase_text(host.history[2]["content"].splitlines()[0], only_in=id)
    fork = after_a_cut(provider, host)
    assert fork != id
    chat = ctx.conversation(fork)
    loaded = chat.fork(f"{fork}-loaded")
    assert loaded.describe().report.tokens_after == chat.describe().report.tokens_after
