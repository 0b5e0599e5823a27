"""What a reply of the Python client looks like at a prompt or in a debugger."""

from ctxd.v1.message_pb2 import Message
from examples.sample import conversation


def test_a_reply_of_any_size_is_one_short_line(ctx, chat):
    fitted = chat.prepare(conversation(), budget=8000)
    saved = chat.offload("error\n" * 5000)
    replies = [
        fitted.report,
        saved,
        chat.read(saved.id),
        chat.grep("error"),
        chat.history(),
        chat.describe(),
        ctx.limits("gpt-5"),
        ctx.status(),
        *chat.history().messages,
    ]
    for reply in replies:
        assert repr(reply).startswith(f"<{type(reply).__name__}")
        assert len(repr(reply)) < 210 and "\n" not in repr(reply)


def test_it_has_values_and_names_and_counts_of_lists(ctx, chat):
    text = "Fix the build. " * 10
    chat.prepare({"model": "gpt-4o", "messages": [{"role": "user", "content": text}]})
    history = chat.history()

    assert "tokens=2 accuracy=ACCURACY_EXACT" in repr(ctx.count_text("hello world", "gpt-4o"))
    assert "messages=[1 item] total=1" in repr(history)
    assert f"text={text[:40]!r}..." in repr(history.messages[0].blocks[0])
    assert text in str(history)


def test_a_newer_daemons_enum_value_is_a_number():
    assert repr(Message(role=99)) == "<Message role=99>"
