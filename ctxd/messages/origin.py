"""Tells the user's words from what hosts and tools put in the user role.

In doubt, text is the user's: that costs some room, while the other mistake drops an instruction.
"""

import re

from ctxd.messages.model import Origin

# How agents without native tool calls hand back a command's output.
_COMMAND_OUTPUT = re.compile(
    r"<(returncode|tool_response|tool_result|tool_output|function_results|observation)\b"
    r"|<(bash|local-command)-std(out|err)>"
    r"|(OBSERVATION|Observation):\r?\n|EXECUTION RESULT of |The last command <command>"
    # The results of these two tools are the user's answers.
    r"|\[(?!ask_followup_question|attempt_completion)\w+( for [^\n]{1,500})?\] Result:"
)
_INJECTED = re.compile(
    r"Base directory for this skill: |# AGENTS\.md instructions for "
    r"|This session is being continued from a previous conversation"
)
_REMINDER = re.compile(r"\s*<(system-reminder|environment_details)>")
_HOST_ELEMENT = re.compile(
    r"\s*<((?:system|task|subagent|todo)[-_](?:reminder|notification|info|list)|reminder"
    r"|(?:environment|skill|session|editor|workspace)[-_](?:context|details|info)|ide_[a-z_]+"
    r"|command-(?:name|message)|local-command-caveat|current_datetime|turn_aborted|git_status"
    r"|(?:uploaded|attached)_files|additional_data|project_layout)(?: [^<>\n]{0,300})?>"
)
# How hosts relay what the user typed in answer to a tool call.
_RELAYED = re.compile(
    r"(?:the following reason for the rejection:|To tell you how to proceed, the user said:"
    r"|User has answered your questions?:|with the following feedback:"
    r"|provided the following (?:feedback|context):)\s*"
)
_RELAY_OPENINGS = ("The user ", "User has ")


def infer_origin(text: str) -> tuple[Origin, str]:
    """The origin of text in the user role, and the part of it that the user typed."""
    text = text.strip()
    if _COMMAND_OUTPUT.match(text):
        return Origin.TOOL, ""
    words = "" if _INJECTED.match(text) else _after_host_elements(text)
    return (Origin.USER if words else Origin.INJECTED), words


def is_reminder(text: str) -> bool:
    """Whether the text is nothing but a note of the kind that hosts rewrite every turn."""
    return bool(_REMINDER.match(text)) and not _after_host_elements(text)


def relayed_words(output: str) -> str:
    """What the user typed inside a tool result, such as the reason for refusing a call.

    Only a result that opens as such a relay counts, so a file that quotes one does not.
    """
    relay = output.startswith(_RELAY_OPENINGS) and _RELAYED.search(output, 0, 400)
    return output[relay.end() :].strip() if relay else ""


def _after_host_elements(text: str) -> str:
    start = 0
    while tag := _HOST_ELEMENT.match(text, start):
        closing = f"</{tag[1]}>"
        end = text.find(closing, tag.end())
        if end < 0:
            break
        start = end + len(closing)
    return text[start:].strip()
