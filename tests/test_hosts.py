"""Hosts whose tools are text, and hosts that declare their conventions, through a daemon."""

import pytest

from ctxd.v1 import message_pb2 as pb
from tests.daemons import refused
from tests.histories import DIALECTS, Script, extends, prose, text_of
from tests.test_origin import DETAILS, MID_TURN, NUDGE, RULE, turn, user

OWN = {
    "question_tools": ["ring_*"],
    "output_openings": ["Survey * is back."],
    "user_wrappers": ["[steer] {words} [/steer]"],
    "failure_openings": ["Alas,"],
}


def body(messages):
    return {"model": "gpt-4o", "messages": [user("Tidy the service."), *messages]}


def reads(count, words=60):
    return [
        message
        for n in range(count)
        for message in turn(
            f"<read_file>\n<path>src/m{n}.py</path>\n</read_file>",
            *(
                f"[read_file for 'src/m{n}.py'] Result:",
                f"OUTPUT {prose(words, n)}",
                NUDGE,
                DETAILS,
            ),
        )
    ]


def origins(chat):
    return [[block.origin for block in each.blocks] for each in chat.history(limit=1000).messages]


@pytest.mark.parametrize("dialect", DIALECTS)
def test_answers_and_messages_in_mid_turn_outlive_a_cut(chat, dialect):
    script = Script(dialect).step("Only on Sundays", tool="ask_user", arguments={"question": "?"})
    script.step(f"{prose(9000)}\n\n{MID_TURN}")
    assert RULE in text_of(chat.prepare(script.body(), budget=3000).body)
    fitted = chat.prepare(script.steps(80).body(), budget=3000)
    assert fitted.report.hidden_messages
    assert "Only on Sundays" in text_of(fitted.body) and RULE in text_of(fitted.body)


def test_output_of_calls_in_text_is_cut_like_any_other(chat):
    assert chat.prepare(body(reads(1, words=9000)), budget=3000).tokens <= 3000
    record = text_of(chat.prepare(body(reads(80)), budget=4000).body["messages"][1])
    assert "m40.py" in record and "OUTPUT" not in record


def test_a_restart_changes_no_origin(new_daemon):
    daemon, messages = new_daemon(), reads(60)
    with daemon.client() as ctx:
        chat = ctx.conversation("restarted")
        for length in (2, 4, 6, 80, 120):
            before = chat.prepare(body(messages[:length]), budget=3000, conventions=OWN)
        settled = origins(chat)
        assert [each[2] for each in settled[2:10:2]] == [pb.ORIGIN_USER] * 2 + [
            pb.ORIGIN_INJECTED
        ] * 2
    daemon.restart()
    with daemon.client() as ctx:
        chat = ctx.conversation("restarted")
        assert origins(chat) == settled
        after = chat.prepare(
            body(messages + turn("Done.", "Thanks.")), budget=3000, conventions=OWN
        )
        assert extends(after.body, before.body)


def test_a_rewind_forgets_what_the_host_repeated(chat):
    chat.prepare(body(reads(5)))
    chat.prepare(body(reads(1) + turn("Done.", "Thanks.") * 3 + reads(1)))
    assert origins(chat)[-1][2] == pb.ORIGIN_USER


def own_host():
    script = Script("openai-chat").step("Only on Sundays", tool="ring_desk", arguments={"a": 1})
    script.step(f"{prose(100)}\n[steer] {RULE} [/steer]\n{prose(100)}")
    script.step("Alas, no room.", tool="write_file", arguments={"path": "lost.py"})
    return (
        script.say("@survey")
        .user("Survey 1 is back. It found NOISE.")
        .say("Ok.")
        .user("On.")
        .steps(80)
        .body()
    )


def understood(fitted):
    """Whether each of the four conventions was followed."""
    record = text_of(fitted.body["messages"][2])
    said = record.partition("What the user said")[2]
    return ["Sundays" in said, RULE in said, "NOISE" not in said, "Files changed" not in record]


def test_a_host_declares_its_conventions_in_the_options(ctx, chat):
    assert not any(understood(ctx.fit(own_host(), budget=4000)))
    assert all(understood(ctx.fit(own_host(), budget=4000, conventions=OWN)))
    # They apply to what the conversation already holds.
    chat.prepare(own_host())
    assert all(understood(chat.prepare(own_host(), budget=4000, conventions=OWN)))


def test_a_host_declares_its_conventions_in_the_settings(new_daemon):
    lists = "\n".join(f"{name} = {texts}" for name, texts in OWN.items())
    daemon = new_daemon(settings=f"[fitting.conventions]\n{lists}")
    with daemon.client() as ctx:
        assert all(understood(ctx.conversation("own").prepare(own_host(), budget=4000)))


@pytest.mark.parametrize(
    "conventions",
    [
        {"output_openings": [" * "]},
        {"user_wrappers": ["[steer]"]},
        {"agent_names": ["a"] * 101},
        {"question_tools": "ask"},
        {"questions": ["ask"]},
    ],
)
def test_a_convention_that_cannot_work_is_refused(chat, conventions):
    with refused("INVALID_CONVENTIONS"):
        chat.prepare(body([]), conventions=conventions)


def test_a_declared_wrapper_holds_inside_a_reminder(chat):
    script = Script("anthropic").step("ok")
    text = "<system-reminder>\n[steer] Never touch ledger.db [/steer]\n</system-reminder>"
    script.entries[-1]["content"].append({"type": "text", "text": text})
    for _ in range(8):
        fitted = chat.prepare(script.steps(4).body(), budget=4000, conventions=OWN)
        assert "Never touch ledger.db" in text_of(fitted.body)
