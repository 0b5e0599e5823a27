"""What was erased stays erased, however it comes back."""

import json
import time
import uuid
from base64 import b64decode
from concurrent.futures import ThreadPoolExecutor

import pytest

from ctxd import Client
from ctxd.store.scanning import own_values
from tests.daemons import refused, sqlite_only
from tests.histories import BEDROCK, DIALECTS, Script, history, text_of
from tests.offload.helpers import traces, whole

REMINDER = "\n\n<system-reminder>The list is empty.</system-reminder>"


@pytest.fixture
def secret():
    return f'pä"ss/{uuid.uuid4().hex}'


def shows(value, secret):
    return secret[-32:] in json.dumps(value)


def settings(secret, lines=30):
    return "\n".join([f"KEY={secret}", *(f"option_{n} = {n * n}" for n in range(lines))])


def script_with(dialect, output):
    return Script(dialect).step("The first output.").step(output).step("The last output.")


def erase_output(chat, body, secret):
    chat.prepare(body)
    chat.redact(chat.grep(secret[-32:]).matches[0].id)


@pytest.mark.parametrize("later", DIALECTS)
@pytest.mark.parametrize("first", DIALECTS)
def test_an_erased_message_is_known_in_every_dialect(chat, secret, first, later):
    erase_output(chat, script_with(first, settings(secret) + REMINDER).body(), secret)
    body = script_with(later, settings(secret)).body()
    for _ in range(2):
        fitted = chat.prepare(body)
        assert not shows(fitted.body, secret) and not fitted.report.repairs
        assert "The first output." in json.dumps(fitted.body)
        assert "The last output." in json.dumps(fitted.body)
    assert not chat.grep(secret[-32:]).total
    assert not shows(chat.fork(f"{chat.id}-loaded").prepare(body).body, secret)


@pytest.mark.parametrize(
    "respelled",
    [
        lambda text: text + REMINDER,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text[:100] + "\n[cut short]",
        lambda text: f"<output>\n{text}\n</output>",
    ],
)
def test_a_respelled_message_keeps_its_place_and_the_cache(chat, secret, respelled):
    body = script_with("anthropic", settings(secret)).body()
    erase_output(chat, body, secret)
    sent = chat.prepare(body).body
    assert chat.prepare(script_with("anthropic", respelled(settings(secret))).body()).body == sent


def test_the_file_can_be_read_again_without_its_secret_but_not_with_it(chat, secret):
    script = script_with("openai-chat", settings(secret))
    erase_output(chat, script.body(), secret)
    fitted = chat.prepare(script.step(settings("gone")).step(settings(secret) + "\nmore").body())
    assert "KEY=gone" in json.dumps(fitted.body) and not shows(fitted.body, secret)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_text_is_erased_wherever_it_stands(ctx, chat, secret, dialect):
    script = Script(dialect).user(f"My key is {secret}, so deploy.").step(settings(secret, 200))
    body = script.steps(30).say(f"I used {secret}.").user("Go on.").body()
    chat.pin(f"Deploy with {secret} only")
    saved = chat.offload(settings(secret, 5000)).id
    chat.prepare(body, budget=6000)
    other, clean = ctx.conversation(f"{chat.id}-other"), ctx.conversation(f"{chat.id}-clean")
    other.prepare(Script(dialect).user(secret).body())
    clean.prepare(Script(dialect).body())
    ids = [message.id for message in chat.history().messages]
    assert any(match.id.startswith("p") for match in chat.grep(secret[-32:]).matches)

    erased = ctx.erase_text(secret)
    assert erased.conversation_ids == [chat.id, other.id] and saved in erased.erased_ids
    assert not ctx.erase_text(secret).conversation_ids
    for budget in (6000, 100_000):
        sent = chat.prepare(script.step(f"It is {secret} again.").body(), budget=budget).body
        assert not shows(sent, secret)
        assert "My key is ERASED_ON_REQUEST, so deploy." in json.dumps(sent)
        assert "Deploy with ERASED_ON_REQUEST only" in json.dumps(sent)
    assert [message.id for message in chat.history().messages][: len(ids)] == ids
    assert not chat.grep(secret[-32:]).total and not other.grep(secret[-32:]).total


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("is_stored", [False, True])
def test_an_erased_text_is_masked_where_it_arrives_later(ctx, chat, secret, dialect, is_stored):
    script = Script(dialect).step("The first output.")
    if is_stored:
        chat.prepare(script.body())
    assert not ctx.erase_text(secret).conversation_ids
    before = history(chat.prepare(script.body(), dry_run=not is_stored).body)
    script.step(settings(secret))
    for dry_run in (True, False, False):
        sent = chat.prepare(script.body(), dry_run=dry_run).body
        assert "KEY=ERASED_ON_REQUEST" in text_of(sent) and not shows(sent, secret)
        assert history(sent)[: len(before)] == before
    assert not shows(chat.prepare(script.step("ok").body()).body, secret)
    assert not chat.grep(secret[-32:]).total


def test_an_erased_text_enters_no_new_conversation_by_any_way(new_daemon):
    daemon, text = new_daemon(), uuid.uuid4().hex
    body = Script("anthropic").body()
    with daemon.client() as ctx:
        ctx.conversation("appended").prepare(body)
        ctx.erase_text(text)
        ctx.conversation("pinned").pin(f"Use {text}.")
        saved = ctx.conversation("offloaded").offload(settings(text, 5000))
        appended = {"messages": [{"role": "user", "content": f"Use {text}."}]}
        sent = [
            saved.text,
            ctx.conversation("pinned").prepare(body).body,
            ctx.conversation("system").prepare(body | {"system": f"Use {text}."}).body,
            ctx.conversation("appended").prepare(appended, append_since=1).body,
        ]
    assert all("ERASED_ON_REQUEST" in str(each) and text not in str(each) for each in sent)
    assert not traces(daemon, text)


def test_a_line_that_was_erased_by_mistake_can_be_allowed_again(daemon, ctx, chat, secret):
    harmless, later = f"MODE={uuid.uuid4().hex}", ctx.conversation(f"{chat.id}-later")
    script = Script("openai-chat").step(f"{harmless}\n{secret}")
    chat.prepare(script.body())
    ctx.erase_text(f"{harmless}\n{secret}")
    assert harmless not in text_of(later.prepare(script.body()).body)
    assert "no longer masked" in daemon.run("redact", "--allow", harmless).stdout
    with refused("TEXT_NOT_ERASED"):
        ctx.allow_text(harmless)
    for each in (chat, later, ctx.conversation(f"{chat.id}-new")):
        sent = each.prepare(script.step(f"Still {harmless}").body()).body
        assert f"Still {harmless}" in text_of(sent) and not shows(sent, secret)


def test_a_text_that_was_allowed_can_be_erased_again(ctx, chat, secret):
    script = Script("anthropic").step(secret)
    chat.prepare(script.body())
    ctx.erase_text(secret)
    assert ctx.allow_text(secret).conversation_ids == [chat.id]
    assert shows(chat.prepare(script.body()).body, secret)
    ctx.erase_text(secret)
    assert not shows(chat.prepare(script.step("ok").body()).body, secret)


def test_an_erased_text_leaves_a_reminder_that_was_never_stored(ctx, chat, secret):
    reminder = {"type": "text", "text": secret, "ctxd": {"ephemeral": True}}
    message = {"role": "user", "content": [{"type": "text", "text": "Deploy."}, reminder]}
    body = {"model": "claude-sonnet-4-5", "max_tokens": 100, "messages": [message]}
    assert shows(chat.prepare(body).body, secret)
    ctx.erase_text(secret)
    assert not shows(chat.prepare(body).body, secret)


def test_an_erased_text_that_holds_another_is_masked_whole(ctx, chat, secret):
    user = uuid.uuid4().hex
    ctx.erase_text(f"{user}:{secret}")
    ctx.erase_text(user)
    script = Script("openai-chat").step(user)
    chat.prepare(script.body())
    assert not shows(chat.prepare(script.step(f"{user}:{secret}").body()).body, secret)


def test_a_first_turn_that_an_erasure_overtakes_stores_no_copy(new_daemon):
    daemon, text = new_daemon(), uuid.uuid4().hex
    body = Script("openai-chat").user(text).steps(1500).body()
    with daemon.client() as ctx, ThreadPoolExecutor() as pool:
        ctx.conversation("warm").prepare(Script("openai-chat").body())
        turn = pool.submit(ctx.conversation("task").prepare, body)
        time.sleep(0.15)
        ctx.erase_text(text)
        turn.result()
        assert not ctx.conversation("task").grep(text).total


def test_an_older_export_and_a_summary_bring_no_erased_text_back(new_daemon, tmp_path):
    daemon, text = new_daemon(), uuid.uuid4().hex
    script = Script("anthropic").user(f"Use {text}.").steps(20)
    with daemon.client() as ctx:
        chat = ctx.conversation("task")
        chat.pin(f"Deploy with {text}.")
        chat.offload(settings(text, 5000))
        chat.prepare(script.body())
        folder = chat.export(tmp_path)
        ctx.erase_text(text)
        ctx.import_conversation(folder, "imported")
        for event in chat.condense(f"Keep {text}", summariser="host"):
            assert text not in str(event)
            if event.HasField("prompt"):
                chat.answer_prompt(event, f"The build still fails with {text}.")
        assert "fails with ERASED_ON_REQUEST" in text_of(chat.prepare(script.body()).body)
        sent = text_of(ctx.conversation("imported").prepare(script.body()).body)
    assert "Deploy with ERASED_ON_REQUEST" in sent and text not in sent
    assert not traces(daemon, text)


def test_only_an_erasure_from_one_conversation_can_be_one_too_many(new_daemon):
    texts = ["\n".join(f'line "é/{n}" of {name}' for n in range(150)) for name in "abcd"]
    with new_daemon().client() as ctx:
        ctx.conversation("task").prepare(Script("anthropic").user("\n".join(texts)).body())
        with refused("TOO_MANY_ERASED_TEXTS"):
            for text in texts[:3]:
                ctx.erase_text(text, only_in="task")
        assert ctx.erase_text(texts[3]).conversation_ids == ["task"]


def test_rules_that_are_sent_again_lose_an_erased_text(new_daemon):
    daemon, text = new_daemon(env={"CTXD_LISTEN": "127.0.0.1:0"}), f"door {uuid.uuid4().int}"
    token = daemon.token("default")
    with Client(daemon.listen_address(), token=token) as remote:
        remote.erase_text(text)
        remote.send_rules({"AGENTS.md": f"Use {text}."})
        assert "Use ERASED_ON_REQUEST." in remote.render_rules().text


def test_masking_a_text_does_not_bring_an_erased_message_back(ctx, chat, secret):
    body = script_with("anthropic", settings(secret)).user("Use hunter2222.").body()
    body["system"] = "The key is option_7 = 49."
    erase_output(chat, body, secret)
    assert ctx.erase_text("option_7", only_in=chat.id).conversation_ids == [chat.id]
    sent = chat.prepare(body).body
    assert not shows(sent, secret) and sent["system"] == "The key is ERASED_ON_REQUEST = 49."


def test_a_text_is_erased_from_arguments_which_stay_json(ctx, chat, secret):
    number = uuid.uuid4().int % 10**16
    arguments = {"card": number, "body": json.dumps({"password": secret})}
    body = Script("openai-chat").step("ok", arguments=arguments).body()
    chat.prepare(body)
    ctx.erase_text(f"{secret}\n{number}", only_in=chat.id)
    (call,) = chat.prepare(body).body["messages"][2]["tool_calls"]
    masked = {"card": "ERASED_ON_REQUEST", "body": '{"password": "ERASED_ON_REQUEST"}'}
    assert json.loads(call["function"]["arguments"]) == masked


def test_signed_thinking_is_not_sent_with_a_text_masked(ctx, chat, secret):
    script = Script("anthropic", model="claude-sonnet-4-5").step(secret)
    chat.prepare(script.body())
    ctx.erase_text(secret, only_in=chat.id)
    assert "Harmless" in text_of(chat.prepare(script.step("ok", thought="Harmless").body()).body)
    assert "I saw" not in text_of(
        chat.prepare(script.step("ok", thought=f"I saw {secret}").body()).body
    )


def test_later_output_is_saved_without_an_erased_text(ctx, chat, secret):
    chat.prepare(Script("anthropic").user(secret).body())
    ctx.erase_text(secret, only_in=chat.id)
    # The larger one comes in pieces, which end inside the text.
    for lines in (3000, 60_000):
        saved = chat.offload(f"KEY={secret}\n" * lines, description=f"With {secret}")
        assert not shows(saved.text, secret)
        assert whole(chat, saved.id) == b"KEY=ERASED_ON_REQUEST\n" * lines
    assert not chat.grep(secret[-32:]).total


def test_what_was_erased_whole_is_not_saved_again(chat, secret):
    output, other = settings(secret, 5000), uuid.uuid4().hex
    chat.redact(chat.offload(output).id)
    erase_output(chat, script_with("gemini", settings(other)).body(), other)
    for again in (output, "more\n" * 9000 + settings(other)):
        saved = chat.offload(again)
        assert saved.text.startswith("[Erased on request") and not saved.id
    assert chat.offload(settings("gone", 5000)).id
    assert not chat.grep(secret[-32:]).total and not chat.grep(other).total


@pytest.mark.parametrize("dialect", ["openai-chat", BEDROCK])
@pytest.mark.parametrize("budget", [6000, 100_000])
def test_a_host_that_keeps_the_fitted_body_loses_nothing_by_erasures(ctx, chat, dialect, budget):
    texts = [uuid.uuid4().hex for _ in range(4)]
    script = Script(dialect).steps(20)
    for text in texts[:3]:
        script.step(settings(text, 300))
    pin = chat.pin(f"Deploy with {texts[3]}.")
    body = chat.prepare(script.steps(3).body(), budget=budget).body

    def go_on(chat):
        sent = len(script.entries)
        body[script.key] = history(body) + script.steps(1, 20).entries[sent:]
        body.update(chat.prepare(body, budget=budget).body)
        assert len(chat.history().messages) == len(script.entries)
        assert chat.grep("option_150 = ").total == 3
        return text_of(body)

    for erased in (texts[:1], texts[1:3], texts[3:]):
        for text in erased:
            ctx.erase_text(text, only_in=chat.id)
        sent = go_on(chat)
        assert sent.count("Deploy with") == 1 and not any(text in sent for text in erased)
    assert chat.pin(f"Deploy with {texts[3]}.") == pin
    assert chat.unpin(f"Deploy with {texts[3]}.")
    assert "Deploy with" not in go_on(chat.fork(f"{chat.id}-loaded"))


def test_an_erased_text_does_not_return_from_a_file_or_a_reply(new_daemon, tmp_path):
    daemon, text, file = new_daemon(), uuid.uuid4().hex, tmp_path / "notes.txt"
    lines = [f"The door opens with {text}", *(f"Line {n} of the notes" for n in range(200))]
    file.write_text("\n".join(lines))
    with daemon.client() as ctx:
        chat, script = ctx.conversation("task", tmp_path), Script("openai-responses").user(text)
        chat.prepare(script.body())
        ctx.erase_text(text)
        chat.set_file_notices()
        chat.prepare(script.step(file.read_text(), arguments={"command": "cat notes.txt"}).body())
        chat.record_file("notes.txt")
        file.write_text("\n".join([lines[0], "A new line", *lines[1:]]))
        sent = text_of(chat.prepare(script.step("ok").body()).body)
        assert "+A new line" in sent and "+The door" not in sent and text not in sent
        reply = {"type": "message", "role": "assistant", "content": f"It is {text}."}
        usage = {"input_tokens": 2000, "output_tokens": 20}
        chat.record_usage({"id": "resp_1", "object": "response", "output": [reply], "usage": usage})
        chat.prepare({"model": "gpt-4o", "previous_response_id": "resp_1", "input": "Go on."})
        assert chat.grep("It is ERASED_ON_REQUEST").total
    assert not traces(daemon, text)


@sqlite_only
def test_no_copy_stays_after_unpinning_or_erasing(new_daemon, tmp_path):
    daemon, pinned, typed = new_daemon(), uuid.uuid4().hex, uuid.uuid4().hex
    with daemon.client() as ctx:
        chat = ctx.conversation("task")
        pin = chat.pin(pinned)
        chat.prepare(Script("anthropic").user(typed).body())
        chat.unpin(pin)
        state = json.loads((chat.export(tmp_path / "early") / "history/state.json").read_text())
        (note,) = state["plan"]["notes"]
        assert b64decode(note["text"]).endswith(b"(unpinned)")
        with daemon.database() as database, database.reading() as connection:
            assert not any(pinned.encode() in value for value in own_values(connection, 1))
        assert "from task" in daemon.run("redact", "--secret", "-", stdin=f"{typed}\r\n").stdout
        exported = b"".join(p.read_bytes() for p in chat.export(tmp_path).rglob("*.*"))
    stored = b"".join(path.read_bytes() for path in daemon.home.path.glob("ctxd.db*"))
    assert not any(text.encode() in stored + exported for text in (pinned, typed))


@pytest.mark.parametrize("text", ["", "short", "ERASED_ON", "x" * 20_000])
def test_a_text_that_cannot_be_erased_is_refused(ctx, text):
    with refused("INVALID_TEXT"):
        ctx.erase_text(text)
