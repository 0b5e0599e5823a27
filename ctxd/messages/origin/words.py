"""Finds what the user typed in one text, from that text alone."""

import re
from collections.abc import Iterator
from typing import Any

from ctxd.messages import jsonio
from ctxd.messages.model import Origin
from ctxd.messages.origin.hosts import ANY_HOST, Host, Wrapper

_OPENING_TAG = re.compile(r"\s*+<([A-Za-z][\w-]{0,60})(?: [^<>\n]{0,1000})?>")
_CLOSING_TAG = re.compile(r"</([A-Za-z][\w-]{0,60})>\Z")
_REMINDER = re.compile(r"\s*<(system-reminder|environment_details)>")
# These quote files and output, in which nothing is the user's, whatever it claims.
_QUOTING_TAG = re.compile(r"content|file|selection|std(?:out|err)|task.notification|skill")
_OUTPUT_TAG = re.compile(r"<[\w-]+-std(?:out|err)>")
_PERSON = r"(?:user|human|operator)"
_USER_TAG = (
    rf"(?:{_PERSON}|queued|steering)[-_]?"
    r"(?:message|input|query|request|reply|response|feedback|answer|interjection|interrupt\w*|note)"
)
_USER_ELEMENT = re.compile(rf"<({_USER_TAG}|answer|feedback)(?: [^<>\n]{{0,300}})?>", re.IGNORECASE)
# A host's note that passes on a message: "The user sent this while you were working:".
_PASSES_ON = re.compile(
    r"[^\n]{0,120}?(?<!if the )(?<!when the )(?<!unless the )(?<!until the )(?<!what the )\b"
    rf"(?:{_PERSON} (?:[\w,]+ ){{0,4}}?(?:sent|sends|said|says|typed|wrote|writes|added|adds|asked"
    r"|asks|replied|responded|interject\w+|interrupted|queued|messaged?|feedback|input|instruction"
    r"|wants you to know)\b"
    r"|(?:message|note|input|feedback|instruction|update)s? (?:\w+ ){0,3}?(?:from|by) "
    rf"(?:the |your )?{_PERSON}\b(?!'))"
    r"(?:[^\n:\"“]{0,120}:|(?=[^\n.]{0,80}\.?[\"“\n]))",
    re.IGNORECASE,
)
# A last paragraph that a host adds to a result for the same purpose.
_APPENDED = re.compile(
    rf"\n\n(?:(?P<element><{_USER_TAG}[ >])"
    rf"|(?=[^\n:]{{0,100}}\b(?:while you|mid-turn))(?=[^\n:]{{0,100}}\b{_PERSON} ))",
    re.IGNORECASE,
)
_SIGNS_OF_APPENDED = ("\n\n<", "while you", "mid-turn")
_JSON_REASON = re.compile(rf"{_PERSON}_?(?:feedback|message|reason|comment)", re.IGNORECASE)
_LONGEST_APPENDED = 4000
# A result that opens with the user's decision on the call, and goes on with their reason.
_DECISION = re.compile(
    rf"\W{{0,3}}(?:(?:permission|request|call) (?:denied|rejected)\W{{1,3}}(?:the )?{_PERSON}\b"
    rf"|(?:error: )?(?:the )?{_PERSON} (?:has )?(?:denied|rejected|declined|refused"
    r"|cancell?ed|interrupted|skipped|approved|answered your|provided the following|chose not"
    r"|(?:does|did)(?:n't| not) (?:want|allow|approve))"
    r"|(?:[\w:]+ ){0,4}(?:denied|rejected|declined|cancell?ed|interrupted) by (?:the )?"
    rf"{_PERSON})",
    re.IGNORECASE,
)
_REASON = re.compile(
    r"[^\n]{0,400}?\n?(?:(?:feedback|reason|said|saying|says|message|comment|context|questions?"
    rf"|instead|instructions?|note)\b[^\n:.]{{0,40}}|by (?:the )?{_PERSON}):",
    re.IGNORECASE,
)
_ANSWER_LABEL = re.compile(
    rf"(?:the )?{_PERSON}(?:'s)? (?:has )?(?:respon|answer|repl|select|chose|said|typed|feedback)"
    r"[\w ]{0,30}:",
    re.IGNORECASE,
)
_ANSWER_KEY = re.compile(rf'"{_PERSON}_?(?:response|answer|reply|input)"', re.IGNORECASE)
_ECHOED_KEY = re.compile(r"(?:question|prompt|header|options|choices\w*|id|status|type)s?")
_LONGEST_PARSED = 100_000
_MOST_ELEMENTS = 200


def origin_of(text: str, host: Host = ANY_HOST) -> tuple[Origin, str]:
    """The likeliest origin of text in the user role, and the part of it that the user typed."""
    text = text.strip()
    if host.output.match(text) or is_host_output(text):
        return Origin.TOOL, relayed_words(text, host)
    words = typed_words(text, host)
    return (Origin.USER if words else Origin.INJECTED), words


def typed_words(text: str, host: Host) -> str:
    """A message of the user's without what the host has put around it."""
    before, own, after = _split(text.strip(), host)
    if host.injected.match(own):
        own = _wrapped(own, host.wrappers, anywhere=True)
    elif (whole := _whole_wrapper(own, host)) is not None:
        own = whole
    return _together(*_in_notes(before, host), own, *_in_notes(after, host))


def is_reminder(text: str) -> bool:
    """Whether the text is nothing but a note of the kind that hosts rewrite every turn."""
    return bool(_REMINDER.match(text)) and not typed_words(text, ANY_HOST)


def passed_on(note: str) -> str:
    """The user's words in a system message, where some hosts put what is typed in mid-turn."""
    if len(note) > _LONGEST_PARSED:
        return ""
    tag, inside = sole_element(note.strip()) or ("", note.strip())
    is_relay = _REMINDER.match(note) or inside.startswith("The user sent ")
    return _together(*_in_notes([(tag, inside)], ANY_HOST)) if is_relay else ""


def is_host_output(text: str) -> bool:
    """Whether it is the output of a command that the user ran in the host."""
    return bool(_OUTPUT_TAG.match(text)) and text.endswith(("-stdout>", "-stderr>"))


def relayed_words(output: str, host: Host = ANY_HOST) -> str:
    """What the user typed inside a tool's output, such as the reason for refusing the call.

    Hosts put it first or last, so a file that quotes such a relay in passing does not count.
    """
    own, after = without_notes(without_header(output, host), host)
    words = _wrapped(own, host.declared.wrappers, anywhere=True)
    if not words and (own.startswith('{"status"') or _DECISION.match(own)):
        words = _wrapped(own, host.wrappers) or _reason(own)
    elif not words and own.endswith("</feedback>"):
        words = _wrapped(own[max(0, own.rfind("\nThe user ")) :].lstrip(), host.wrappers)
    return _together(words or _appended(own) or _json_reason(own), *_in_notes(after, host))


def answer_in(output: str, host: Host) -> str:
    """The user's words in the result of a tool that asks them something."""
    own, after = without_notes(without_header(output, host), host)
    words = _wrapped(own, host.wrappers) or _in_user_elements(own) or _in_json(own)
    if not words and (label := _ANSWER_LABEL.match(own)):
        words = own[label.end() :]
    return _together(words or _reason(own) or own, *_in_notes(after, host))


def reads_as_answer(output: str) -> bool:
    """Whether a result says itself that the user gave it."""
    start = output[:2000].lstrip()
    return bool(_ANSWER_LABEL.match(start) or _ANSWER_KEY.search(start) or _user_element(start))


def is_decision(output: str) -> bool:
    """Whether a result opens with what the user decided about the call."""
    return bool(_DECISION.match(output))


def is_bare_header(text: str, host: Host) -> bool:
    """Whether the text only announces the output that the next block holds."""
    if header := host.output.match(text):
        return header.end() == len(text) and not text[-1].isalnum()
    return text.endswith(":") and "\n" not in text


def without_header(output: str, host: Host) -> str:
    output = output.strip()
    header = host.output.match(output)
    if not header:
        return output
    tag = _OPENING_TAG.fullmatch(header[0])
    return output[header.end() :].removesuffix(f"</{tag[1]}>" if tag else "").strip()


def without_notes(text: str, host: Host) -> tuple[str, list[tuple[str, str]]]:
    """The text without the host's elements at its end, and the tag and content of each."""
    notes: list[tuple[str, str]] = []
    end = len(text)
    while len(notes) < _MOST_ELEMENTS and text.endswith(">", 0, end):
        closing = _CLOSING_TAG.search(text, max(0, end - 64), end)
        if not closing or not host.injected_tag.fullmatch(closing[1]):
            break
        start = text.rfind(f"\n<{closing[1]}", 0, end) + 1
        if not start and text[closing.start() - 1] == "\n":
            # The host has joined it to output that does not end its last line.
            start = max(0, text.rfind(f"<{closing[1]}>\n", 0, end))
        opening = _OPENING_TAG.match(text, start, end)
        if not opening or opening[1] != closing[1]:
            break
        notes.append((closing[1], text[opening.end() : closing.start()].strip()))
        end = start
        while end and text[end - 1].isspace():
            end -= 1
    return text[:end], notes[::-1]


def sole_element(text: str) -> tuple[str, str] | None:
    """The tag and the content, if the text is one element."""
    tag = _OPENING_TAG.match(text)
    if tag and text.find(f"</{tag[1]}>") == len(text) - len(tag[1]) - 3:
        return tag[1], text[tag.end() : -len(tag[1]) - 3].strip()
    return None


def _split(text: str, host: Host) -> tuple[list[tuple[str, str]], str, list[tuple[str, str]]]:
    """The host's elements that open a text, what follows them, and those that end it."""
    before, start = [], 0
    while (tag := _OPENING_TAG.match(text, start)) and host.injected_tag.fullmatch(tag[1]):
        end = text.find(f"</{tag[1]}>", tag.end())
        if end < 0:
            break
        before.append((tag[1], text[tag.end() : end].strip()))
        start = end + len(tag[1]) + 3
    return before, *without_notes(text[start:].lstrip(), host)


def _in_notes(notes: list[tuple[str, str]], host: Host) -> Iterator[str]:
    for tag, note in notes:
        if _QUOTING_TAG.search(tag):
            continue
        words = _wrapped(note, host.declared.wrappers, anywhere=True)
        words = words or _wrapped(note, host.wrappers)
        if not words and (lead := _PASSES_ON.match(note)):
            words = _in_user_elements(note) or (note[lead.end() :] if lead[0][-1] == ":" else note)
        yield words or (_in_user_elements(note) if _user_element(note) else "")


def _whole_wrapper(text: str, host: Host) -> str | None:
    """The words, if a wrapper is all of the text. A user may type such tags in a sentence too."""
    for wrapper in host.wrappers:
        if opening := wrapper.opening.match(text):
            words, end = _inside(text, opening.end(), wrapper)
            if end == len(text):
                return words
    return None


def _wrapped(text: str, wrappers: list[Wrapper], *, anywhere: bool = False) -> str:
    for wrapper in wrappers:
        found, at = [], 0
        find = wrapper.opening.search if anywhere else wrapper.opening.match
        while opening := find(text, at):
            words, at = _inside(text, opening.end(), wrapper)
            if at < 0:
                break
            found.append(words)
        if found:
            return _together(*found)
    return ""


def _inside(text: str, start: int, wrapper: Wrapper) -> tuple[str, int]:
    """The words from `start` on, and where their wrapper ends: -1 if it does not."""
    if not wrapper.closing:
        return text[start:].strip(), len(text)
    closing = wrapper.closing.search(text, start)
    if not closing:
        return "", -1
    words = text[start : closing.start()]
    return str((wrapper.quoted and _parsed(f'"{words}"')) or words).strip(), closing.end()


def _appended(output: str) -> str:
    end = output[-_LONGEST_APPENDED:]
    # Every output comes here, and the pattern is slow at each of its paragraphs.
    if "\n\n" not in end or not any(map(end.lower().__contains__, _SIGNS_OF_APPENDED)):
        return ""
    lead = _APPENDED.search(end)
    rest = end[lead.start() :].strip() if lead else ""
    if lead and lead["element"]:
        return (sole_element(rest) or ("", ""))[1]
    rest = rest[1:].removesuffix("]") if rest.startswith("[") else rest
    return _together(*_in_notes([("", rest)], ANY_HOST)) if rest else ""


def _json_reason(output: str) -> str:
    """From a result such as {"approved": false, "user_feedback": "…"}."""
    is_likely = output.startswith("{") and _JSON_REASON.search(output, 0, 200)
    value = _parsed(output) if is_likely else None
    if not isinstance(value, dict) or value.keys().isdisjoint(("approved", "denied", "rejected")):
        return ""
    return _together(*(str(each or "") for key, each in value.items() if _JSON_REASON.match(key)))


def _reason(text: str) -> str:
    lead = _DECISION.match(text) and _REASON.match(text)
    rest = text[lead.end() :].strip() if lead else ""
    return _in_user_elements(rest) if _user_element(rest) else rest


def _user_element(text: str) -> bool:
    return bool(_USER_ELEMENT.match(text))


def _in_user_elements(text: str) -> str:
    found, at = [], 0
    while (tag := _USER_ELEMENT.search(text, at)) and (
        at := text.find(f"</{tag[1]}>", tag.end())
    ) >= 0:
        found.append(text[tag.end() : at])
    return _together(*found)


def _in_json(text: str) -> str:
    def answers(value: Any, depth: int) -> Iterator[str]:
        if isinstance(value, dict):
            value = [each for key, each in value.items() if not _ECHOED_KEY.fullmatch(key)]
        if isinstance(value, list) and depth < 10:
            for each in value:
                yield from answers(each, depth + 1)
        elif isinstance(value, str):
            yield value
        elif type(value) in (int, float):
            yield str(value)

    return _together(*answers(_parsed(text), 0)) if text.startswith(("{", "[", '"')) else ""


def _parsed(text: str) -> Any:
    return jsonio.parsed(text) if len(text) <= _LONGEST_PARSED else None


def _together(*parts: str) -> str:
    return "\n\n".join(filter(None, map(str.strip, parts)))
