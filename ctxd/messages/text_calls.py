"""Reads the calls that a model makes in its text, for hosts without native tool calls."""

import re
from collections.abc import Callable, Iterator
from enum import Enum, auto
from typing import Any

from msgspec import Struct

from ctxd.messages import jsonio
from ctxd.messages.model import Block, Json

_MOST_CALLS = 50
# Bounds the work on text that is full of tags or fences that never close.
_MOST_TRIES = 300


class Form(Enum):
    # Syntax that is only written for a program.
    CALL = auto()
    # A block of code or data, which the host may run or a person may only read.
    FENCE = auto()
    # An edit that the host applies without a word, unless it fails.
    EDIT = auto()


class TextCall(Struct, frozen=True):
    tool: str
    arguments: Json
    form: Form = Form.CALL
    # Whether nothing follows it in the message.
    is_last: bool = False


_Found = tuple[list[TextCall], int]

# What may open a call: after a "<", and at the start of a line.
_IN_TAG = (
    r"(?:function=|(?:\w+:)?(?:invoke|tool|function|tool_call|use_tool) name=)"
    r"[\"']?(?P<function>[\w.:-]{1,100})[\"']?>"
    r"|(?P<tag>[A-Za-z][\w-]{1,60})(?P<attributes>(?: \w+=\"[^\"\n]{0,500}\"){0,8}) ?/?>"
)
_IN_LINE = (
    r"(?P<indent>[ \t]*+(?:(?:[-*+]|\d{1,9}[.)]) ++)?)(?P<fence>`{3,}+)(?P<language>[^\n`]{0,60})\n"
    r"|\W{0,4}(?i:action|tool)(?: \d+)?\**:\**[ \t]*+(?P<action>[^\n]*+)"
    r"|(?P<marker>Calling tools:|\[TOOL_CALLS\]|TOOL_CALL:?)"
    r"|(?P<edit><{5,9} SEARCH)"
    r"|(?P<json>(?=\[?\{\s*+\"))"
)
_START = re.compile(rf"(?<!`)<(?:{_IN_TAG})|^(?:{_IN_LINE})", re.MULTILINE)
# It finds the same places much faster, since `re` skips to a pattern's first character.
_AHEAD = re.compile(rf"<(?<!`<)(?:{_IN_TAG})|\n(?:{_IN_LINE})")
_PARAMETER = re.compile(
    r"\s*+<(?:(?P<named>(?:\w+:)?(?:parameter|param|arg))(?:=| name=)[\"']?(?P<name>[\w.-]+)[\"']?"
    r"[^<>\n]{0,100}|(?P<tag>[A-Za-z][\w-]{0,60}))>"
)
_ATTRIBUTE = re.compile(r'(\w+)="([^"\n]*)"')
_ACTION = re.compile(r"`?([\w.-]{1,100})`?\s*(?:[\[(](.*)[\])]|: (.+))?")
_ACTION_INPUT = re.compile(
    r"\s*+\W{0,4}(?i:(?:action|tool)[ _]input|arguments|args|input)(?: \d+)?\**:\**\s*+"
)
_JSON_START = re.compile(r"\s*+(?:```\w*\s*+)?(?=[\[{])")
_PYTHON_NAME = re.compile(r"'name': '([\w.-]+)'")
_NAME_KEYS = ("name", "tool", "tool_name", "action", "function", "command")
_ARGUMENT_KEYS = (
    "arguments",
    "args",
    "parameters",
    "params",
    "action_input",
    "tool_input",
    "input",
)
_NESTING = ("file", "files", *_ARGUMENT_KEYS)
# Parameters that hold a file's text, in which white space counts.
_VERBATIM = re.compile(r"content|text|str|diff|search|replace|old|new")
_SHELL = re.compile(r"(?:\w*_)?(?:bash|sh|shell|zsh|console|powershell|cmd|terminal)(?:_\w*)?")
_RUNNABLE = frozenset(("python", "py", "ipython", "tool_code", "sql", "javascript", "js"))
# Elements that hold the model's own prose, and those that hold calls.
_PROSE_TAGS = frozenset(("think", "thinking", "thought", "reasoning", "scratchpad", "analysis"))
_CALL_TAG = re.compile(r"(?:tool|function)[-_]?(?:call|use)?s?|action|use_tool")
_RUNNING_TAG = re.compile(r"(?:execute|run)(?:[-_]\w+)?|bash|shell|cmd|command|terminal|python")
# A tool's name has a verb. Without one, an element is likelier to be data that was asked for.
_VERBS = frozenset(
    {
        *("read", "write", "edit", "view", "create", "search", "grep", "glob", "ls", "fetch"),
        *("browse", "browser", "list", "get", "run", "execute", "apply", "replace", "insert"),
        *("delete", "find", "open", "ask", "attempt", "respond", "use", "access", "update", "call"),
        *("query",),
    }
)


def arguments_of(call: Block) -> Json:
    """A native call's arguments. Free text, as custom tools take, is given the name "input"."""
    return _as_arguments(call.text)


def text_calls(text: str) -> list[TextCall]:
    """In order. What stands inside a call, such as a command in a file to write, is not one."""
    calls: list[TextCall] = []
    at = 0
    for _ in range(_MOST_TRIES):
        start = _next_start(text, at)
        if not start or len(calls) >= _MOST_CALLS:
            break
        kind = next(name for name in _READERS if start[name] is not None)
        found, end = _READERS[kind](text, start)
        at = max(end, start.end(), start.start() + 1)
        if found and len(text) - at < 100 and not text[at:].strip():
            found[-1] = TextCall(found[-1].tool, found[-1].arguments, found[-1].form, is_last=True)
        calls += found
    certain = [call for call in calls if call.form is Form.CALL]
    return (certain or calls)[:_MOST_CALLS]


def _next_start(text: str, at: int) -> re.Match[str] | None:
    if here := _START.match(text, at):
        return here
    ahead = _AHEAD.search(text, at)
    return ahead and _START.match(text, ahead.start() + (text[ahead.start()] == "\n"))


def _fence(text: str, start: re.Match[str]) -> _Found:
    # A fence in a list ends indented. In one at the margin, an indented fence is content.
    closing = re.compile(r"\n" + r"[ \t]*+" * bool(start["indent"]) + start["fence"])
    closed = closing.search(text, start.end() - 1)
    stop, end = closed.span() if closed else (len(text), len(text))
    language, body = start["language"].strip().lower(), text[start.end() : stop].strip()
    if re.search(r"^<{5,9} SEARCH", body, re.MULTILINE):
        named_inside = [] if body.startswith("<") else _edit_of(*body.split("\n", 1))
        return named_inside or _edit_of(_line_before(text, start.start()), body), end
    if _SHELL.fullmatch(language) or not language:
        form = Form.CALL if "_" in language else Form.FENCE
        return _json_calls(_leading_json(body)[0], Form.FENCE) or [
            TextCall("", {"command": body}, form)
        ], end
    if language in _RUNNABLE:
        certain = language == "tool_code" or text.startswith("<end_code>", end)
        return [TextCall(language, {"code": body}, Form.CALL if certain else Form.FENCE)], end
    if language == "json" or _CALL_TAG.fullmatch(language):
        form = Form.FENCE if language == "json" else Form.CALL
        return _json_calls(_leading_json(body)[0], form), end
    return [], end


def _function(text: str, start: re.Match[str]) -> _Found:
    tag = re.split("[= ]", start[0][1:], maxsplit=1)[0]
    # A stop sequence may have taken the closing tag.
    body, end = _until(text, start.end(), f"</{tag}>")
    return [TextCall(start["function"], _parameters(body) or _as_arguments(body.strip()))], end


def _element(text: str, start: re.Match[str]) -> _Found:
    tag, attributes = start["tag"], dict(_ATTRIBUTE.findall(start["attributes"]))
    has_verb = not _VERBS.isdisjoint(tag.lower().replace("-", "_").split("_"))
    is_compound = has_verb or "_" in tag
    form = Form.CALL if has_verb or _RUNNING_TAG.fullmatch(tag) else Form.FENCE
    if start[0].endswith("/>"):
        return [TextCall(tag, attributes, form)] * bool(is_compound and attributes), start.end()
    body, end = _until(text, start.end(), f"</{tag}>")
    closed = end > start.end() + len(body)
    if tag in _PROSE_TAGS:
        return [], end if closed else start.end()
    if _CALL_TAG.fullmatch(tag):
        inner = _parameters(body)
        if calls := _json_calls(_leading_json(body)[0] or inner, Form.CALL, lenient=True):
            return calls, end
        is_plain = closed and body.strip() and "<" not in body
        return ([TextCall(tag, {"input": body.strip()})], end) if is_plain else ([], start.end())
    parameters = _parameters(body)
    if parameters and (is_compound or _RUNNING_TAG.fullmatch(tag)):
        return [TextCall(tag, attributes | parameters, form)], end
    if closed and _RUNNING_TAG.fullmatch(tag):
        key = "code" if re.search("python|browse|code", tag) else "command"
        return [TextCall(tag, {key: body.strip()})], end
    if closed and is_compound and attributes:
        return [TextCall(tag, attributes | {"content": body}, form)], end
    if closed and (is_compound or tag == "code") and not text[end : end + 100].strip():
        is_program = tag == "code" and body.startswith("\n")
        form = Form.CALL if is_program else Form.FENCE
        return [TextCall(tag, {"code" if is_program else "input": body.strip()}, form)], end
    return [], start.end()


def _action(text: str, start: re.Match[str]) -> _Found:
    value, end = _leading_json(text, start.start("action"))
    if calls := _json_calls(value, Form.CALL, lenient=True):
        return calls, end
    line, given = start["action"].strip(), _ACTION_INPUT.match(text, start.end())
    if line and given:
        value, end = _leading_json(text, given.end())
        if isinstance(value, dict):
            return [TextCall(line.strip("`*"), value)], end
        rest, end = _until(text, given.end(), "\nObservation")
        return [TextCall(line.strip("`*"), {"input": rest.strip().strip('"')})], end
    if not line or text[start.end() : start.end() + 100].strip():
        return [], start.end()
    action = _ACTION.fullmatch(line[:2000])
    if action and (argument := action[2] or action[3]):
        return [TextCall(action[1], _as_arguments(argument.strip("\"'")))], start.end()
    # "Action: review the budget" also ends the minutes of a meeting.
    return [TextCall("action", {"input": line}, Form.FENCE)], start.end()


def _marked(text: str, start: re.Match[str]) -> _Found:
    value, end = _leading_json(text, start.end())
    names = _PYTHON_NAME.findall(text, start.end(), start.end() + 10_000)
    return _json_calls(value, Form.CALL, lenient=True) or [TextCall(n, {}) for n in names], end


def _bare_json(text: str, start: re.Match[str]) -> _Found:
    value, end = _leading_json(text, start.start())
    return _json_calls(value, Form.CALL), end


def _bare_edit(text: str, start: re.Match[str]) -> _Found:
    _, end = _until(text, start.end(), "> REPLACE")
    return _edit_of(_line_before(text, start.start()), text[start.start() : end]), end


_READERS: dict[str, Callable[[str, re.Match[str]], _Found]] = {
    "fence": _fence,
    "function": _function,
    "tag": _element,
    "action": _action,
    "marker": _marked,
    "edit": _bare_edit,
    "json": _bare_json,
}


def _until(text: str, start: int, closing: str) -> tuple[str, int]:
    """The text up to `closing` or else the end, and where that leaves off."""
    end = text.find(closing, start)
    return (text[start:], len(text)) if end < 0 else (text[start:end], end + len(closing))


def _line_before(text: str, at: int) -> str:
    return text[max(0, at - 500) : at].rstrip().rpartition("\n")[2]


def _edit_of(line: str, diff: str) -> list[TextCall]:
    path = line.strip("`*#: \r")
    is_path = re.fullmatch(r"[\w./\\@+~-]+", path)
    return [TextCall("edit", {"path": path, "diff": diff}, Form.EDIT)] if is_path else []


def _parameters(body: str, depth: int = 0) -> Json:
    """The elements that open `body`. One that is repeated gives a list."""
    found: dict[str, list[Any]] = {}
    at = 0
    while tag := _PARAMETER.match(body, at):
        text, at = _until(body, tag.end(), f"</{tag['named'] or tag['tag']}>")
        name = tag["name"] or tag["tag"]
        value: Any = text.strip()
        if _VERBATIM.search(name):
            value = text.removeprefix("\n").removesuffix("\n")
        elif depth < 3 and name in _NESTING and (inner := _parameters(text, depth + 1)):
            value = inner
        elif value.startswith(("[", "{")) or (value.isdigit() and "path" not in name):
            value = jsonio.parsed(value) or value
        found.setdefault(name, []).append(value)
    return {name: values[0] if len(values) == 1 else values for name, values in found.items()}


def _leading_json(text: str, at: int = 0) -> tuple[Any, int]:
    start = _JSON_START.match(text, at)
    value, end = jsonio.parsed_from(text, start.end()) if start else (None, at)
    return value, end + 4 * text.startswith("\n```", end) if value else at


def _json_calls(value: Any, form: Form, *, lenient: bool = False) -> list[TextCall]:
    """Unless `lenient`, a call needs both a name and arguments, since data has names too."""
    return [
        TextCall(name, arguments, form)
        for each in (value if isinstance(value, list) else [value])[:_MOST_CALLS]
        for name, arguments in _named(each, lenient)
    ]


def _named(value: Any, lenient: bool) -> Iterator[tuple[str, Json]]:
    if not isinstance(value, dict):
        return
    for key in _NAME_KEYS:
        if isinstance(value.get(key), dict) and "name" in value[key]:
            value = value[key]
            break
    name_key = next((key for key in _NAME_KEYS if isinstance(value.get(key), str)), "")
    given = next((value[key] for key in _ARGUMENT_KEYS if key in value), None)
    if not name_key or value[name_key] == "Final Answer":
        return
    if given is not None:
        yield value[name_key], given if isinstance(given, dict) else _as_arguments(str(given))
    elif lenient or name_key in ("tool", "tool_name"):
        yield value[name_key], {key: each for key, each in value.items() if key != name_key}


def _as_arguments(text: str) -> Json:
    value = jsonio.parsed(text) if text.lstrip().startswith("{") else None
    return value if isinstance(value, dict) else {"input": text}
