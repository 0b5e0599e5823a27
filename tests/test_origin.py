"""Who said it, in the ways of many hosts. Each case is the steps that follow a task."""

import json

import pytest

from ctxd.fitting.history import History
from ctxd.messages.dialects import OPENAI_CHAT
from ctxd.messages.entries import make_entry

RULE = "Leave the ledger table alone until the audit ends"
LOG = "\n".join(f"src/m{n}.py:{n}: E501 weight={n * 37}" for n in range(12))
LONG_LOG = "\n".join([LOG] * 10)
READ = "<read_file>\n<path>src/a.py</path>\n</read_file>"
FENCE = "I will look.\n```bash\nls -R\n```"
HEADER = "[read_file for 'src/a.py'] Result:"
DETAILS = "<environment_details>\n# Open Tabs\nsrc/a.py\n</environment_details>"
NUDGE = "You have not finished yet. Carry on with the next step, and call finish when all is done."


def user(*texts, **fields):
    return {"role": "user", "content": [{"type": "text", "text": t} for t in texts], **fields}


def model(text):
    return {"role": "assistant", "content": text}


def turn(said, *texts, **fields):
    return [model(said), user(*texts, **fields)]


def call(tool, arguments, output):
    function = {"name": tool, "arguments": json.dumps(arguments)}
    return [
        {
            "role": "assistant",
            "tool_calls": [{"id": "c", "type": "function", "function": function}],
        },
        {"role": "tool", "tool_call_id": "c", "content": output},
    ]


def bash(output="ok"):
    return call("bash", {"command": "make"}, output)


def reminder(text):
    return f"<system-reminder>\n{text}\n</system-reminder>"


def history_of(messages, task=None):
    every = [task or user("Tidy the service."), *messages]
    return History(OPENAI_CHAT, [make_entry(OPENAI_CHAT, message) for message in every])


def words_in(messages, task=None):
    entries = history_of(messages, task).entries[1:]
    return [block.words for entry in entries for block in entry.message.blocks if block.words]


def cases(**named):
    return pytest.mark.parametrize("messages", named.values(), ids=named)


ASKED = {"question": "Drop it?"}
ASK_IN_XML = "<ask_followup_question>\n<question>Drop it?</question>\n</ask_followup_question>"
DONE_IN_XML = "<attempt_completion>\n<result>Done</result>\n</attempt_completion>"
FEEDBACK = f"The user provided the following feedback:\n<feedback>\n{RULE}\n</feedback>"
MID_TURN = reminder(f"The user sent a new message while you were working:\n{RULE}")


@cases(
    bare_answer=call("ask_human", ASKED, RULE),
    camel_case_tool=call("mcp__desk__getUserInput", {"prompt": "Drop it?"}, RULE),
    tool_with_choices=call("pick", ASKED | {"options": ["Yes", "No"]}, RULE),
    labelled_answer=call("check_in", ASKED, f"User responded: {RULE}"),
    tagged_answer=call("ask_followup_question", ASKED, f"<answer>\n{RULE}\n</answer>"),
    json_answer=call("clarify", ASKED, json.dumps(ASKED | {"user_response": RULE})),
    nested_answer=call("request_user_input", {}, json.dumps({"answers": {"a": {"x": [RULE]}}})),
    after_completion=call("attempt_completion", {}, f"<user_message>{RULE}</user_message>"),
    refusal=bash(f"The user doesn't want to proceed. To tell you how, the user said:\n{RULE}"),
    other_refusal=bash(f"Tool call rejected by the operator. Reason: {RULE}"),
    json_refusal=bash(json.dumps({"status": "denied", "feedback": RULE})),
    feedback_after_output=bash(f"{LOG}\n\n{FEEDBACK}"),
    mid_turn_block=[*bash(), user(MID_TURN)],
    mid_turn_in_result=bash(f"{LOG}\n\n{MID_TURN}\n{reminder('Your list is empty.')}"),
    mid_turn_as_system=[*bash(), {"role": "system", "content": MID_TURN}],
    mid_turn_reworded=[*bash(), user(reminder(f"While you worked, the user added this:\n{RULE}"))],
    mid_turn_from=[*bash(), user(reminder(f"New message from the user: {RULE}"))],
    mid_turn_with_trailer=[
        *bash(),
        user(
            reminder(
                f"The user sent the following message:\n{RULE}\n\nPlease address this message."
            )
        ),
    ],
    mid_turn_second_sentence=[*bash(), user(reminder(f"Heads up. The user just said:\n{RULE}"))],
    mid_turn_joined=bash(f"ok{MID_TURN}"),
    mid_turn_element=bash(f"ok\n\n<user-interjection>{RULE}</user-interjection>"),
    mid_turn_paragraph=bash(f"ok\n\n[The user wrote while you were working: {RULE}]"),
    json_disapproval=bash(json.dumps({"approved": False, "user_feedback": RULE})),
    after_finishing=call("finish", {"message": "Done."}, f"User replied: {RULE}"),
    help_from_a_person=call("human_assistance", {"query": "Drop it?"}, RULE),
    xml_answer=turn(
        ASK_IN_XML, "[ask_followup_question for 'x'] Result:", f"<answer>{RULE}</answer>"
    ),
    xml_answer_in_one_block=turn(DONE_IN_XML, f"[attempt_completion] Result:\n{FEEDBACK}", DETAILS),
    xml_feedback_first=turn(READ, f"{FEEDBACK}\n{HEADER}\nThe user denied this operation."),
    xml_feedback_block=turn(READ, FEEDBACK, HEADER, LOG),
    react_answer=turn("Action: human\nAction Input: Drop it?", f"Observation: {RULE}"),
    resumed=turn(READ, f"[TASK RESUMPTION] Go on.\n<user_message>\n{RULE}\n</user_message>"),
    editor_context=turn(
        "Done.", f"# Context from my IDE setup:\n{LOG}\n## My request for Codex:\n{RULE}"
    ),
    between_notes=turn("Done.", f"<ide_opened_file>a</ide_opened_file>\n{RULE}\n{DETAILS}"),
    beside_output=turn(READ, HEADER, LOG, RULE, DETAILS),
    after_output=[*turn(READ, HEADER, LOG), user(RULE)],
    instead_of_output=[*turn(READ, HEADER, LOG), *turn(READ, RULE)],
    after_a_fence=turn(FENCE, RULE),
    another_person=turn("Done.", RULE, name="bob"),
)
def test_the_users_words_are_found(messages):
    assert words_in(messages) == [RULE]


@pytest.mark.parametrize("before", [[], bash()], ids=["chat", "agent"])
@pytest.mark.parametrize("said", ["Done.", FENCE])
@pytest.mark.parametrize(
    "text",
    [
        "Observation:\nthe cache is cold on Mondays, so never clear it.",
        "[migration] Result: we lost two rows. Do not run it again.",
        "<returncode>1</returncode> is all I get. Why?",
        f"Output:\n{LONG_LOG}\nPlease fix these, but keep the names.",
        "Put the figure in <answer>tags</answer> from now on.",
        "<feedback> is the element to rename.",
        "<system-reminder> shows up in the log.",
        "The user denied this operation: that is the message to reword.",
    ],
    ids=lambda text: text[:14],
)
def test_a_user_may_open_like_a_tool(before, said, text):
    assert words_in([*before, *turn(said, text) * 2]) == [text] * 2


@cases(
    split_result=turn(READ, HEADER, "Please never edit this file.", DETAILS),
    joined_result=turn(READ, f"{HEADER}\n{LOG}"),
    unknown_header=turn(READ, "Result of read_file:", RULE),
    no_header=turn(READ, LOG),
    function_tag=turn("<function=bash>\n<parameter=command>ls</parameter>", "Observation: a b"),
    invoke=turn('<invoke name="ls">\n<parameter name="p">.</parameter>\n</invoke>', f"=> {LOG}"),
    json_in_tag=turn('<tool_call>{"name": "ls", "arguments": {}}</tool_call>', '{"files": []}'),
    bare_json=turn('{"tool": "search", "args": {"q": "x"}}', "Tool output: nothing was found"),
    react=turn("Thought: look.\nAction: search\nAction Input: depots", "Observation: I found two."),
    react_brackets=turn("Action 1: Search[depots]", "Observation 1: There are two."),
    code_agent=turn("Code:\n```py\nprint(1)\n```<end_code>", "Call id: call_1\nObservation:\n1"),
    code_runner=turn(
        "```python\nprint(1)\n```", "exitcode: 0 (execution succeeded)\nCode output: 1"
    ),
    fence=turn(FENCE, f"<returncode>0</returncode>\n{LOG}"),
    fence_unknown_label=turn(FENCE, f"Shell output (0.2 s):\n{LOG}"),
    fence_no_label=turn(FENCE, LONG_LOG),
    unknown_syntax=turn("@@look around", f"Observation: {LONG_LOG}"),
    another_agent=turn("Search for it.", "I clicked 'Prices'.", name="WebSurfer"),
    host_notice=turn("Done.", "[ERROR] You did not use a tool in your previous response!"),
    user_ran_a_command=turn("Done.", "<bash-stdout>a</bash-stdout><bash-stderr></bash-stderr>"),
    asks_something_else=call("ask_question", ASKED | {"repo": "a/b"}, RULE),
    about_a_user=call("get_user_details", {"id": 1}, f"User said: {RULE}"),
    quoted_relay=bash(f"{LOG}\n{MID_TURN}\n{FEEDBACK}\n{LOG}"),
    file_of_tags=bash(f"<user_message>{RULE}</user_message>"),
    other_reminder=[*bash(), user(reminder("As you answer the user's questions, use this:\nx"))],
    conditional_reminder=[*bash(), user(reminder("If the user asks for a plan, do this:\nx"))],
    nobody_to_ask=call("ask_user", ASKED, "Error: no user is available"),
    code_element=turn("<code>\nprint(1)\n</code>", "Observation:\nExecution logs:\nI got 1"),
    attached_file=turn("Done.", f'<file_content path="a">\nThe user said: {RULE}\n</file_content>'),
)
def test_what_is_not_the_users(messages):
    assert words_in(messages) == []


@cases(
    nudge=turn("Thinking.", NUDGE) * 30,
    beside_output=turn(READ, HEADER, LOG, NUDGE) * 30,
    with_a_count=[m for n in range(30) for m in (*bash(), user(f"Step {n}. {NUDGE * 3}"))],
    element=[m for n in range(30) for m in (*bash(), user(f"<tabs>{LOG[n:]}</tabs>"))],
    caption=[m for n in range(30) for m in turn(FENCE, f"Step {n} printed this\n{LOG}")],
    plain_receipts=[m for n in range(30) for m in turn(READ, f"The file has {n} lines in all.")],
)
def test_a_template_is_the_users_only_until_it_repeats(messages):
    assert len(words_in(messages)) == 2
    assert words_in([*messages, user(f"Please: {RULE}")])[-1] == f"Please: {RULE}"


def test_people_repeat_themselves_too():
    said = ["go on"] * 5 + [f"Rule {n}: {RULE}, and so is table_{n}." for n in range(5)]
    assert words_in([m for text in said for m in (*bash(), user(text))]) == said


@pytest.mark.parametrize(
    "said", ["<depot_report>\n<bins>4</bins>\n</depot_report>", "```python\nx = 1\n```", FENCE]
)
def test_a_chat_about_code_stays_a_chat(said):
    replies = ["shorter", "und jetzt auf Deutsch", f"das kommt dabei heraus\n{LONG_LOG}"] * 2
    assert words_in([m for text in replies for m in turn(said, text)]) == replies


def test_names_are_read_by_how_the_tasks_author_is_named():
    replies = [*turn("Hm.", "From Ada.", name="Ada"), *turn("Hm.", LONG_LOG, name="Bo")]
    assert words_in(replies, user("Go.", name="human")) == []
    assert words_in(replies, user("Go.", name="Ada")) == ["From Ada.", LONG_LOG]
    assert words_in(replies, user("Go.")) == ["From Ada."]


def test_the_hosts_annotation_outranks_all():
    stated = user(reminder(RULE), LOG, ctxd={"origin": "user"})
    assert words_in([model(READ), stated]) == [reminder(RULE), LOG]


def test_the_users_words_in_a_reminder_belong_to_the_history():
    def head(note):
        return history_of(turn("Done.", "Go on.", note)).head

    assert head(reminder("It is noon.")) == head(reminder("It is one."))
    assert head(MID_TURN) != head(MID_TURN.replace("ledger", "stock"))
