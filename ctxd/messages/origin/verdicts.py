"""Reads from a tool's output whether the call worked, failed or was never allowed to run."""

import re
from enum import Enum, auto
from typing import Any

from ctxd.messages import jsonio
from ctxd.messages.origin.hosts import Host
from ctxd.messages.origin.words import is_decision, without_header, without_notes


class Verdict(Enum):
    WORKED = auto()
    FAILED = auto()
    DENIED = auto()


class Shows(Enum):
    """What a call's output is when all goes well, which tells how much an error in it means."""

    # Content, which may well be about errors.
    CONTENT = auto()
    # What a command printed.
    PRINTOUT = auto()
    # Only the tool's word that it did the job.
    RECEIPT = auto()


_EXIT_CODE = re.compile(
    r"(?:exit(?:ed)?(?: with)?(?: exit)?[ _]?(?:code|status)|return ?_?code)[\"'>]?[:=]? ?(-?\d+)"
)
_COMPLAINT = re.compile(
    r"\W{0,4}(?:(?:tool[ _]|execution |internal )?(?:error|failure|exception|fatal)"
    r"(?:[:>\]!]|\s*$| (?:executing|calling|running|reading|writing|editing|invoking|while|in) )"
    r"|(?-i:\w+(?:Error|Exception))[:(]|an? (?:\w+ )?error (?:has )?occurred|traceback \(most"
    r"|failed(?: to\b|:)|(?:could not|couldn't|cannot|can't|unable to) \w|invalid (?:\S+ )?(?:param"
    r"|arg|input|path|tool)|(?:permission|access) denied|no such file|E[A-Z]{4,}:"
    r"|(?:the )?(?:file|path|directory) (?:\S+ )?(?:was )?(?:not found|does not exist)"
    r"|(?:tool|command|call|execution|operation|request)(?: \S+)? (?:failed|timed out|aborted))",
    re.IGNORECASE,
)
_SHELL_COMPLAINT = re.compile(
    r"^(?:[\w/.-]+: [^\n]{0,200}(?:command not found|No such file or directory|Permission denied)"
    r"|Traceback \(most recent call last\))",
    re.MULTILINE,
)
_TROUBLE = re.compile(
    r"(?<![\w/.-])(?:fail(?:ed|ure)|error|denied|rejected|refused|blocked|aborted|invalid|read-only"
    r"|not (?:been )?(?:found|unique|applied|read|saved|written|created|allowed|permitted|exist"
    r"|match|appear|find)|no (?:changes?|match(?:es)?|replacements?|such)|cannot|unable"
    r"|multiple (?:matches|occurrences)|found \d+ (?:matches|occurrences)"
    r"|(?:modified|changed) since|must (?:read|be))(?![\w/-]|\.\w)"
    r"|^\W{0,4}(?:错误|錯誤|エラー|오류|未找到|找不到)|失[败敗][:：。]",
    re.IGNORECASE,
)
_SUCCESS = re.compile(
    r"(?i)(?<!not )(?<!un)success|^(?:ok|done|wrote|saved|created|updated|edited|applied)\b"
    r"|has been (?:updated|edited|created|written)"
)
_NOT_RUN = re.compile(
    r"\W{0,3}(?:error: )?(?:[\w'\"`-]+ ){0,4}?(?:(?:was|is|has been) )?"
    r"(?:(?:denied|rejected|blocked|declined)"
    r" by (?:the |a )?(?:\w+ )?(?:policy|hook|sandbox|rule)|not (?:executed|approved))",
    re.IGNORECASE,
)
_GOES_AHEAD = re.compile(r"[^.\n]{0,30}\b(?<!not )(?<!n't )(?:approved|answered|provided)\b")
_NAMES_CALL = re.compile(r"(?i)\b(?:call|tool|operation|permission|execution|action|request|this)")
_PREAMBLE = re.compile(r"(?:Command executed\.\s*)?(?:Output:\s*)?")
_DENIED = frozenset(("denied", "rejected", "declined", "cancelled", "canceled", "blocked"))
_FAILED = frozenset(("error", "failed", "failure", "timeout", "aborted"))
_ENVELOPE = frozenset(
    {
        *("success", "ok", "status", "error", "errors", "message", "code", "type", "path", "query"),
        *("result", "output", "is_error", "isError", "content", "details", "reason", "feedback"),
        *("suggestion",),
    }
)
_BRIEF = 600
_LONGEST_PARSED = 50_000


def verdict_on(output: str, shows: Shows, host: Host) -> Verdict:
    text = without_notes(without_header(output, host), host)[0]
    # Cline puts the user's feedback before the header.
    if is_decision(text) and (end := text.find("</feedback>")) > 0 and _GOES_AHEAD.match(text):
        text = without_header(text[end + len("</feedback>") :], host)
    start = text[:_BRIEF]
    is_refusal = is_decision(start) and not _GOES_AHEAD.match(start)
    is_on_call = shows is not Shows.CONTENT or _NAMES_CALL.search(start.partition("\n")[0])
    if host.denial.match(start) or (is_refusal and is_on_call):
        return Verdict.DENIED
    if host.failure.match(start) or host.failure.match(output[:_BRIEF]):
        return Verdict.FAILED
    if text.startswith(("{", "[")) and len(text) < _LONGEST_PARSED:
        value = jsonio.parsed(text)
        if isinstance(value, dict | list):
            return _in_json(value, shows)
    if shows is Shows.PRINTOUT and (code := _exit_code(output)):
        return Verdict.WORKED if code[1] == "0" else Verdict.FAILED
    if len(text) < _BRIEF and _NOT_RUN.match(start):
        return Verdict.DENIED
    return Verdict.FAILED if _complains(text, shows) else Verdict.WORKED


def reports_failure(output: str, host: Host) -> bool:
    """For a question's result. "Can't say" is an answer, so only a program's wording counts."""
    text = without_header(output, host)
    return bool(text.startswith("Error: ") or host.failure.match(text) or host.denial.match(text))


def _exit_code(output: str) -> re.Match[str] | None:
    return _EXIT_CODE.search(output[:200].lower()) or _EXIT_CODE.search(output[-200:].lower())


def _complains(text: str, shows: Shows) -> bool:
    if shows is Shows.PRINTOUT and (preamble := _PREAMBLE.match(text)):
        text = text[preamble.end() :]
    line = text[:300].partition("\n")[0]
    if shows is Shows.RECEIPT:
        return bool(_COMPLAINT.match(line) or (_TROUBLE.search(line) and not _SUCCESS.search(line)))
    if shows is Shows.PRINTOUT:
        return bool(_COMPLAINT.match(line) or _SHELL_COMPLAINT.match(text))
    return len(text) < _BRIEF and text.count("\n") < 5 and bool(_COMPLAINT.match(line))


def _in_json(value: Any, shows: Shows) -> Verdict:
    if isinstance(value, list):
        # One result for each thing asked for. A list of records is data, whatever their status.
        failures = [isinstance(each, dict) and each.get("success") is False for each in value]
        return _in_json(value[0], shows) if failures and all(failures) else Verdict.WORKED
    if shows is Shows.CONTENT and not value.keys() <= _ENVELOPE and "success" not in value:
        return Verdict.WORKED
    status = str(value.get("status", "")).lower()
    # Elsewhere, "cancelled" or "failed" may be the state of an order or a job.
    if shows is not Shows.RECEIPT and status not in ("denied", "error"):
        status = ""
    if status in _DENIED or is_decision(str(value.get("error") or "")[:_BRIEF]):
        return Verdict.DENIED
    details = value["metadata"] if isinstance(value.get("metadata"), dict) else value
    codes = (details.get(key) for key in ("exit_code", "exitCode", "returncode", "exit_status"))
    failed = (
        status in _FAILED
        or any(value.get(key) is False for key in ("success", "ok"))
        or any(value.get(key) for key in ("error", "is_error", "isError"))
        or any(type(code) is int and code for code in codes)
    )
    return Verdict.FAILED if failed else Verdict.WORKED
