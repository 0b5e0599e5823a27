"""What was erased stays erased, however it comes back."""

import json
import uuid

import pytest

from ctxd.store.scanning import own_values
from tests.daemons import refused, sqlite_only
from tests.histories import DIALECTS, Script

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


def test_masking_a_text_does_not_bring_an_erased_message_back(ctx, chat, secret):
    body = script_with("anthropic", settings(secret)).user("Use hunter2222.").body()
    body["system"] = "The key is option_7 = 49."
    erase_output(chat, body, secret)
    assert ctx.erase_text("option_7", only_in=chat.id).conversation_ids == [chat.id]
    sent = chat.prepare(body).body
    assert not shows(sent, secret) and sent["system"] == "The key is ERASED_ON_REQUEST = 49."


@sqlite_only
def test_no_copy_stays_after_unpinning_or_erasing(new_daemon, tmp_path):
    daemon, pinned, typed = new_daemon(), uuid.uuid4().hex, uuid.uuid4().hex
    with daemon.client() as ctx:
        chat = ctx.conversation("task")
        pin = chat.pin(pinned)
        chat.prepare(Script("anthropic").user(typed).body())
        chat.unpin(pin)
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
