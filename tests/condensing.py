"""What the tests of condensation share."""

from ctxd.contract import enum_words
from ctxd.v1 import condense_pb2 as pb
from tests.histories import Script


def long_script(steps=20, dialect="openai-chat"):
    return Script(dialect).steps(steps, words=200)


def prepared(chat, steps=20):
    """The script of a conversation that has had one turn, and the request of that turn."""
    script = long_script(steps)
    return script, chat.prepare(script.body())


def shown_text(events):
    """What a UI shows after these events."""
    text = ""
    for event in events:
        text = "" if event.restart else text + event.text
    return text


def result_of(events):
    return list(events)[-1].result


def state_of(condensation):
    return enum_words(pb.CondensationState, condensation.state)


def stages(events):
    progress = (event.progress for event in events if event.HasField("progress"))
    return [enum_words(pb.CondenseStage, each.stage) for each in progress]


def first_text(events):
    return next(event for event in events if event.text)
