"""Follows the model's to-do list through whole rewrites and updates of single items."""

import re
from contextlib import suppress
from typing import Any

from ctxd.errors import InvalidArgument
from ctxd.fitting.exchanges import Exchange
from ctxd.fitting.record.ledger import TodoItem
from ctxd.fitting.record.prose import clean
from ctxd.messages import jsonio
from ctxd.messages.model import Json

Todo = tuple[TodoItem, ...]

_MOST_ITEMS = 60
_KEEPS_A_LIST = re.compile(r"(?i)todo|plan|task|checklist")
# Cline sends its checklist along with any call.
_RIDER = "task_progress"
_LISTS = ("todos", "plan", "todoList", "todo_list", "tasks", "items")
_TEXTS = ("content", "step", "subject", "title", "text", "task", "description")
_IDS = ("id", "taskId", "task_id")
_CHECKBOX = re.compile(r"(?m)^[ \t]*+(?:[-*+]|\d+[.)])?[ \t]*\[([ xX~-]?)\][ \t]+(\S.*)")
_STATUS_OF_BOX = {"x": "completed", "X": "completed", "-": "in_progress", "~": "in_progress"}
_NEW_ID = re.compile(r'(?i)(?:#|\bid"?: ?"?|\btask (?=[\w-]*\d|[a-f]{6}\b))([\w-]{1,40})')
_DONE = {"completed", "complete", "done", "closed", "cancelled", "canceled"}


def is_done(item: TodoItem) -> bool:
    return item.status.lower() in _DONE


def updated(todo: Todo, exchange: Exchange) -> Todo | None:
    """The list after a call that keeps it. None for any other call."""
    arguments = exchange.arguments
    if not _KEEPS_A_LIST.search(exchange.tool):
        return None
    key = next((key for key in _LISTS if key in arguments), None)
    items = _listed(arguments[key]) if key else None
    if isinstance(items, str):
        return _checklist(items) or None
    if not isinstance(items, list):
        return _with_one(todo, exchange)
    given = [item for item in items[:_MOST_ITEMS] if isinstance(item, dict)]
    # A tool that hands tasks to other agents has a list too, but no statuses.
    if key in ("tasks", "items") and not any("status" in item for item in given):
        return None
    is_partial = arguments.get("merge") is True or not all(_field(item, _TEXTS) for item in given)
    merged = todo if is_partial else ()
    for item in given:
        merged = _with(merged, _field(item, _IDS), item)
    return merged


def carried(exchange: Exchange) -> Todo:
    """The list that came along with a call to some other tool."""
    rider = exchange.arguments.get(_RIDER)
    return _checklist(rider) if isinstance(rider, str) else ()


def _listed(value: Any) -> Any:
    """Models sometimes send an array as a string of JSON."""
    if isinstance(value, str) and value.lstrip().startswith("[{"):
        with suppress(InvalidArgument):
            return jsonio.loads(value)
    return value


def _checklist(text: str) -> Todo:
    return tuple(
        TodoItem(clean(line, 200), _STATUS_OF_BOX.get(box, "pending"))
        for box, line in _CHECKBOX.findall(text[:20_000])[:_MOST_ITEMS]
    )


def _with_one(todo: Todo, exchange: Exchange) -> Todo | None:
    arguments = exchange.arguments
    if item_id := _field(arguments, _IDS):
        is_known = any(item.id == item_id for item in todo)
        return _with(todo, item_id, arguments) if is_known else None
    answer = exchange.output.block.text[:200] if exchange.output else ""
    if _field(arguments, ("subject", "title")) and (new := _NEW_ID.search(answer)):
        return _with(todo, new[1], arguments)
    return None


def _with(todo: Todo, item_id: str, fields: Json) -> Todo:
    """With one item added or changed."""
    text, status = _field(fields, _TEXTS), _field(fields, ("status",))
    same = (n for n, old in enumerate(todo) if (old.id == item_id if item_id else old.text == text))
    place = next(same, len(todo))
    old = todo[place] if place < len(todo) else TodoItem("", "pending", item_id)
    if old.text and not _field(fields, _TEXTS[:-1]):
        text = ""  # A new description leaves the title as it is.
    new = TodoItem(text or old.text, status or old.status, old.id)
    items = [*todo[:place], *[new] * bool(new.text and new.status != "deleted"), *todo[place + 1 :]]
    if len(items) > _MOST_ITEMS:
        items.remove(next(filter(is_done, items), items[0]))
    return tuple(items)


def _field(fields: Json, keys: tuple[str, ...]) -> str:
    values = (fields[key] for key in keys if isinstance(fields.get(key), str | int))
    return clean(str(next(values, "")), 200)
