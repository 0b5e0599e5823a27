"""Runs a model's call to a context tool. Whatever is wrong with it, the reply says what to do."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

import msgspec

from ctxd.errors import InvalidArgument, NotFound
from ctxd.fitting.stubs.text import human_size
from ctxd.messages import jsonio
from ctxd.messages.quoting import one_line
from ctxd.offload.best_passages import best_passages
from ctxd.offload.content import Content, Page, readable
from ctxd.offload.definitions import DEFINITIONS, Parameter
from ctxd.offload.ids import bare_id, footer
from ctxd.offload.library import Library
from ctxd.offload.listing import match_lines, passage_lines
from ctxd.offload.names import ToolName, context_tool
from ctxd.offload.search import Search

_TYPES = {"string": str, "integer": int, "boolean": bool}
_WANTED = {"string": "a string", "integer": "a whole number, 0 or more", "boolean": "true or false"}
_CAPITAL = re.compile(r"(?<=[a-z])(?=[A-Z])")


class Reply(NamedTuple):
    text: str
    is_error: bool = False
    image: Content | None = None


class _Answer(NamedTuple):
    body: str
    remark: str
    image: Content | None = None


def call_tool(library: Library, name: str, arguments: str) -> Reply:
    tool = context_tool(name)
    if not tool:
        return Reply(f"Error: no such context tool. Use {', '.join(ToolName)}.", is_error=True)
    try:
        body, remark, image = _TOOLS[tool](library, **_checked(tool, arguments))
    except InvalidArgument as error:
        return Reply(f"Error: {error.message} Usage: {_usage(tool)}", is_error=True)
    except NotFound:
        problem = f"nothing is saved under that id. Call {ToolName.LIST} to see the ids."
        return Reply(f"Error: {problem}", is_error=True)
    return Reply(f"{body}\n" * bool(body) + footer(tool, remark), image=image)


def _list(library: Library, kind: str, limit: int) -> _Answer:
    items = [item for item in library.items() if kind in ("", item.kind)]
    lines = [f"{i.id} {i.kind} ({human_size(i.size)}) {i.description}" for i in items[:limit]]
    return _Answer("\n".join(lines), f"{len(lines)} of {len(items)}" if items else "nothing saved")


def _read(library: Library, id: str, offset: int, limit: int) -> _Answer:
    content = library.open(id)
    if content.media_type:
        return _media(content)
    if offset and offset >= content.size:
        problem = f"{content.id} has only {content.size} bytes. Use a lower offset."
        raise InvalidArgument("INVALID_ARGUMENTS", problem)
    page = content.page(offset, limit, whole_start=True)
    if len(_escaped(page).encode()) > limit:
        # An escape takes four bytes for one.
        page = content.page(page.offset, max(1, limit // 4))
    more = f"Continue with offset {page.stop}." if page.stop < content.size else "End."
    return _Answer(_escaped(page), f"{_place(content, page)} {more}")


def _tail(library: Library, id: str, lines: int) -> _Answer:
    content = library.open(id)
    if content.media_type:
        return _media(content)
    page, clipped = content.tail(lines)
    more = f" The lines are too long to show all; use {ToolName.READ} for more." * clipped
    return _Answer(readable(page.data), _place(content, page) + more)


def _grep(
    library: Library,
    pattern: str,
    id: str,
    max_results: int,
    context_lines: int,
    case_sensitive: bool,
) -> _Answer:
    search = Search(pattern, max_results, context_lines, case_sensitive=case_sensitive)
    content = library.open(id) if id else None
    if content and content.media_type:
        return _media(content)
    search.run([content] if content else library.current_branch(search.may_match))
    where, shown = f" in context:{content.id}" if content else "", len(search.matches)
    if not search.total:
        return _Answer("", f"no matches{where}.")
    count = f"{shown} of {search.total}" if shown < search.total else str(shown)
    remark = f"{count} matching line{'s' * (search.total > 1)}{where}, as line@offset:text."
    remark += " Narrow the pattern to see the others." * (shown < search.total)
    return _Answer("\n".join(match_lines(search.matches, with_ids=not content)), remark)


def _search(library: Library, query: str, id: str, max_results: int) -> _Answer:
    hits = best_passages(library, query, id, max_results)
    where = f" in context:{bare_id(id)}" if id else ""
    if not hits:
        return _Answer("", f"no matches{where}. Try other words, or {ToolName.GREP}.")
    remark = f"{len(hits)} passage{'s' * (len(hits) > 1)}{where}, the best first."
    return _Answer("\n".join(passage_lines(hits)), remark)


def _media(content: Content) -> _Answer:
    is_image = content.media_type.startswith("image/")
    about = (
        f"{'an image' if is_image else 'a file'} ({content.media_type}, {human_size(content.size)})"
    )
    advice = "If you cannot see it, get it again from where it came."
    remark = f"context:{content.id} is {about}, which has no text. {advice}"
    return _Answer("", remark, content if is_image else None)


def _escaped(page: Page) -> str:
    return page.data.decode(errors="backslashreplace")


def _place(content: Content, page: Page) -> str:
    attached = f" Attached: {', '.join(content.attachments[:10])}." * bool(content.attachments)
    return f"context:{content.id}, bytes {page.offset} to {page.stop} of {content.size}.{attached}"


def _checked(tool: ToolName, arguments: str) -> dict[str, Any]:
    given = jsonio.loads(arguments.strip() or "{}")
    if not isinstance(given, dict | None):
        raise InvalidArgument("INVALID_ARGUMENTS", "The arguments must be a JSON object.")
    values = {_CAPITAL.sub("_", name).lower(): value for name, value in (given or {}).items()}
    parameters = DEFINITIONS[tool].parameters
    for name in values.keys() - parameters.keys():
        problem = f'There is no argument "{jsonio.well_formed(one_line(name, 40))}".'
        raise InvalidArgument("INVALID_ARGUMENTS", problem)
    return {name: _value(name, each, values.get(name)) for name, each in parameters.items()}


def _value(name: str, parameter: Parameter, given: Any) -> Any:
    """Models write numbers as strings, and null, "" or 0 for what they mean to leave out."""
    if given is None or given == "":
        if parameter.default is None:
            raise InvalidArgument("INVALID_ARGUMENTS", f'"{name}" is required.')
        return parameter.default
    wanted = " or ".join(parameter.choices) or _WANTED[parameter.type]
    wrong = InvalidArgument("INVALID_ARGUMENTS", f'"{name}" must be {wanted}.')
    try:
        value: object = msgspec.convert(given, _TYPES[parameter.type], strict=False)
    except ValueError:
        raise wrong from None
    if isinstance(value, str):
        if parameter.choices and value not in parameter.choices:
            raise wrong
        return value
    if not isinstance(value, int) or value < 0:
        raise wrong
    return min(value, parameter.maximum or value) or parameter.default


def _usage(tool: ToolName) -> str:
    parameters = DEFINITIONS[tool].parameters.items()
    return f"{tool}({', '.join(name + '?' * (p.default is not None) for name, p in parameters)})"


_TOOLS: dict[ToolName, Callable[..., _Answer]] = {
    ToolName.LIST: _list,
    ToolName.READ: _read,
    ToolName.TAIL: _tail,
    ToolName.GREP: _grep,
    ToolName.SEARCH: _search,
}
