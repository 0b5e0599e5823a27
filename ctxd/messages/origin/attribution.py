"""Settles who said each block of a step, from what the model did before it.

The signs, strongest first: the host's annotation; what it declares; the call that a block answers;
the `name` on its message; the known hosts' marks; what this host has repeated; how the text reads.
In doubt, text is the user's: that costs some room, while the other mistake drops an instruction.
"""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from ctxd.messages.model import Block, Entry, Kind, Message, Origin, Role
from ctxd.messages.origin import manner
from ctxd.messages.origin.habits import Habits, habit_of
from ctxd.messages.origin.questions import asks_user, may_reach_user
from ctxd.messages.origin.verdicts import reports_failure
from ctxd.messages.origin.words import (
    answer_in,
    is_bare_header,
    is_host_output,
    is_reminder,
    reads_as_answer,
    relayed_words,
    sole_element,
    typed_words,
    without_header,
)
from ctxd.messages.text_calls import Form, TextCall, arguments_of, text_calls

# The host has native tool calls; it puts a label on the output of calls made in text; it does not.
_NATIVE, _LABELS, _BARE = b"native", b"labels", b"bare"
# The task's author has no name, is named by role as "human", or has a name of their own.
_UNNAMED, _BY_ROLE, _BY_NAME = b"unnamed", b"by role", b"by name"
# From these lengths on, a text that keeps coming back is the host's. People repeat "go on".
_TEMPLATE_AFTER_CALL, _TEMPLATE, _LONG_TEMPLATE = 40, 80, 200
_LONGEST_TEMPLATE = 20_000
_LONG_REPORT = 1000
_LONGEST_QUESTION = 20_000
_NUMBER = re.compile(r"\d+")
_SPEAKING_TAG = re.compile(r"(?i)user|human|message|query|request|feedback|answer|instruct|task")

_Said = tuple[Origin, str]


def attribute_step(
    entries: Sequence[Entry], start: int, habits: Habits, new_from: int | None = None
) -> tuple[list[Entry], Habits]:
    """A step's entries, of which the first has index `start`, with their origins settled.

    The habits learn from the entries from index `new_from` on. No entry depends on a later one.
    """
    step = _Step(habits, is_task=not (entries and entries[0].message.from_model))
    settled = [
        step.add(entry, index, learns=new_from is not None and index >= new_from)
        for index, entry in enumerate(entries, start)
    ]
    return settled, step.habits


class _Step:
    def __init__(self, habits: Habits, *, is_task: bool) -> None:
        self.habits = habits
        self._is_task = is_task
        self._host, self._index, self._learns = habits.host, 0, False
        self._native: dict[str, Block] = {}
        self._model_texts: list[str] = []
        self._in_text: list[TextCall] | None = None
        self._outputs = 0
        # Within one message: whether it has had output, and whether the last block announced more.
        self._has_output = self._announced = False

    def add(self, entry: Entry, index: int, *, learns: bool) -> Entry:
        message = entry.message
        self._index, self._learns = index, learns
        if message.from_model:
            self._add_model(message)
            return entry
        self._has_output = self._announced = False
        if self._is_task and message.role is Role.USER:
            self._note_author(message.name)
        blocks = tuple([self._settled(block, message) for block in message.blocks])
        if all(new is old for new, old in zip(blocks, message.blocks, strict=True)):
            return entry
        return replace(entry, message=replace(message, blocks=blocks))

    def _add_model(self, message: Message) -> None:
        for block in message.blocks:
            if block.kind is Kind.TOOL_CALL:
                self._native[block.call_id or block.name] = block
                self._note(_NATIVE)
            elif block.kind is Kind.TEXT:
                self._model_texts.append(block.text)

    def _settled(self, block: Block, message: Message) -> Block:
        if block.ephemeral and (words := self._in_reminder(block)):
            return replace(block, origin=Origin.USER, words=words)
        if block.stated or block.ephemeral:
            return block
        if block.kind is Kind.TOOL_RESULT:
            origin, words = Origin.TOOL, self._in_result(block)
        elif message.role is not Role.USER:
            return block
        elif self._is_agent(message):
            origin, words = Origin.TOOL, ""
        elif block.kind is Kind.TEXT:
            origin, words = self._text(block.text.strip())
        else:
            # A screenshot belongs to the output before it.
            origin, words = (Origin.TOOL if self._has_output else Origin.USER), ""
        is_same = origin is block.origin and words == block.words
        return block if is_same else replace(block, origin=origin, words=words)

    def _in_reminder(self, block: Block) -> str:
        """An entry is read without the host's own wrappers, so only now can they be looked for."""
        may_wrap = self._host.declared.wrappers and is_reminder(block.text)
        return typed_words(block.text, self._host) if may_wrap else ""

    def _in_result(self, result: Block) -> str:
        call = self._native.get(result.call_id) or self._native.get(result.name)
        tool = call.name if call else result.name
        is_small = call and len(call.text) < _LONGEST_QUESTION
        arguments = arguments_of(call) if call and is_small else {"": ""}
        if not result.is_error and self._answers(TextCall(tool, arguments), result.text):
            return answer_in(result.text, self._host)
        return relayed_words(result.text, self._host)

    def _answers(self, call: TextCall, output: str) -> bool:
        """Whether the output is the user's answer to the call."""
        if asks_user(call.tool, call.arguments, self._host):
            return not reports_failure(output, self._host)
        return may_reach_user(call.tool, call.arguments) and reads_as_answer(output)

    def _text(self, text: str) -> _Said:
        host = self._host
        announced, self._announced = self._announced, False
        if announced:
            return self._output(text)
        if is_host_output(text):
            return Origin.TOOL, ""
        words = typed_words(text, host)
        if not words:
            return Origin.INJECTED, ""
        if self._is_task:
            self._is_template(words)
            return Origin.USER, words
        # The host's marks have set the user's words apart from the rest.
        is_wrapped = not text.startswith(words) and not self._is_output_opening(words)
        if not is_wrapped and self._is_output(words):
            self._outputs += 1
            self._announced = is_bare_header(text, host)
            self._has_output = True
            return (Origin.TOOL, "") if self._announced else self._output(text)
        if not is_wrapped and (relayed := relayed_words(text, host)) and self._calls():
            self._outputs += 1
            return Origin.TOOL, relayed
        if not is_wrapped and self._is_template(words):
            return Origin.INJECTED, ""
        return Origin.USER, words

    def _output(self, text: str) -> _Said:
        calls = self._calls()
        call = calls[min(self._outputs, len(calls)) - 1] if calls else None
        if call and self._answers(call, without_header(text, self._host)):
            self._has_output = False
            words = answer_in(text, self._host)
            return (Origin.USER if words else Origin.TOOL), words
        return Origin.TOOL, relayed_words(text, self._host)

    def _calls(self) -> list[TextCall]:
        if self._in_text is None:
            self._in_text = [] if self._native else text_calls("\n".join(self._model_texts))
        return self._in_text

    def _is_output_opening(self, text: str) -> bool:
        return bool(self._host.output.match(text))

    def _is_output(self, text: str) -> bool:
        if self._host.declared.output.match(text):
            return True
        calls = self._calls()
        if self._outputs and self._outputs >= sum(call.form is Form.CALL for call in calls):
            return self._is_more_output(text)
        if calls and calls[0].form is Form.CALL:
            return self._follows_call(text, calls[self._outputs])
        if self._native or self._times(_NATIVE):
            # Such a host runs no fences, though it may add a code runner with known marks.
            is_known = bool(calls) and self._is_output_opening(text)
            return is_known and not manner.is_prose(text) and not manner.addresses_someone(text)
        return self._follows_fence(text, calls[-1]) if calls else self._follows_prose(text)

    def _is_more_output(self, text: str) -> bool:
        """Every call has had its answer, so this may be the user, who has broken in."""
        if manner.addresses_someone(text) and not self._has_output:
            return False
        if self._is_output_opening(text):
            return not (manner.is_prose(text) and manner.addresses_someone(text))
        return self._has_output and len(text) > manner.SHORT and not manner.addresses_someone(text)

    def _follows_call(self, text: str, call: TextCall) -> bool:
        """The host answers a call, unless the user breaks in first."""
        speaks = manner.addresses_someone(text)
        if self._is_output_opening(text) or manner.names_output(text):
            self._note(_LABELS)
            return True
        if asks_user(call.tool, call.arguments, self._host) or relayed_words(text, self._host):
            return True
        if label := manner.label_of(text):
            habit = habit_of("label", label)
            is_odd = speaks or (self._times(_LABELS) and manner.is_prose(text))
            if self._times(habit) or not is_odd:
                self._note(habit)
                return True
        if self._times(_LABELS) and not self._times(_BARE):
            return len(text) > manner.SHORT and not speaks
        if speaks and len(text) <= manner.SHORT:
            return False
        is_output = not manner.is_prose(text) or self._times(_BARE) > 1
        self._note(_BARE)
        return is_output

    def _follows_fence(self, text: str, call: TextCall) -> bool:
        """A model also shows code to people, so the answer must look like a program's."""
        speaks, label = manner.addresses_someone(text), manner.label_of(text)
        habit = habit_of("label", label)
        times = self._times(habit) if label else 0
        if self._is_output_opening(text) or manner.names_output(text):
            if is_output := times > 0 or not speaks:
                self._note(habit)
            return is_output
        if speaks or not call.is_last or call.form is Form.EDIT:
            return False
        if manner.is_prose(text):
            return times > 1
        if label:
            self._note(habit)
            return times > 1 or (len(text) > manner.SHORT and not label[0].isalpha())
        if call.tool:
            return False
        if manner.has_prose_end(text) and self._times(_BARE) < 2:
            # A sentence of the host's own may stand above each output.
            habit = habit_of("line", _NUMBER.sub("0", text[:200].partition("\n")[0]))
            self._note(habit)
            return self._times(habit) > 1 and not manner.is_prose(text.rpartition("\n")[2])
        self._note(_BARE)
        return self._times(_BARE) > 1 or len(text) > manner.SHORT

    def _follows_prose(self, text: str) -> bool:
        """No call was read, but its syntax may be unknown. A user may open like a tool, though."""
        is_known = self._is_output_opening(text)
        if not (is_known or manner.names_output(text)) or manner.addresses_someone(text):
            return False
        if manner.is_prose(text):
            return False
        habit = habit_of("label", manner.label_of(text))
        self._note(habit)
        return self._times(habit) > 1 or (is_known and len(text) > manner.SHORT)

    def _is_template(self, text: str) -> bool:
        """Whether the host keeps sending this. The first copies stay the user's, to be safe."""
        # The model has called a tool and not stopped for the user, who then seldom speaks.
        is_busy = bool(self._native or self._outputs)
        if not (_TEMPLATE_AFTER_CALL if is_busy else _TEMPLATE) <= len(text) <= _LONGEST_TEMPLATE:
            return False
        element = sole_element(text) if is_busy else None
        if element and not _SPEAKING_TAG.search(element[0]):
            habit = habit_of("tag", element[0])
            if manner.addresses_someone(element[1]) and manner.is_prose(element[1]):
                habit = habit_of("text", text)
        elif is_busy and len(text) >= _LONG_TEMPLATE:
            habit = habit_of("text", _NUMBER.sub("0", text))
        else:
            habit = habit_of("text", text)
        self._note(habit)
        return self._times(habit) > 1

    def _note_author(self, name: str) -> None:
        if any(map(self._times, (_UNNAMED, _BY_ROLE, _BY_NAME))):
            return
        by_role = self._host.user_name.fullmatch(name)
        self._note(_UNNAMED if not name else _BY_ROLE if by_role else _BY_NAME)
        if name:
            self._note(habit_of("author", name))

    def _is_agent(self, message: Message) -> bool:
        """A `name` tells apart the people in a group chat, as well as the agents in a team."""
        name, host = message.name[:200], self._host
        if not name or host.declared.user_name.fullmatch(name):
            return False
        if host.declared.agent_name.fullmatch(name):
            return True
        if self._is_task or self._times(habit_of("author", message.name)):
            return False
        if host.user_name.fullmatch(name):
            return False
        if host.agent_name.fullmatch(name) or self._times(_BY_ROLE):
            return True
        is_long = sum(len(block.text) for block in message.blocks) > _LONG_REPORT
        return is_long and not self._times(_BY_NAME)

    def _times(self, habit: bytes) -> int:
        return self.habits.times(habit, self._index)

    def _note(self, habit: bytes) -> None:
        if self._learns:
            self.habits = self.habits.noting(habit, self._index)
