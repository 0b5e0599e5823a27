"""The log of file records as `task_metadata.json`, the format of Roo Code and Kilo Code."""

import re
from typing import Annotated

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from ctxd.errors import CtxdError, InvalidArgument, ResourceExhausted
from ctxd.logs.records import only_value
from ctxd.messages import jsonio
from ctxd.workspace.files.model import Record, Source, TrackedFile
from ctxd.workspace.files.tracker import Tracker

MAX_RECORDS = 100_000
_Date = Annotated[float, Meta(ge=0, le=2**53)] | None
_SOURCES = {source.replace("_", ""): source for source in Source}


class _Entry(Struct, frozen=True):
    path: str
    record_source: str
    roo_read_date: _Date = None
    roo_edit_date: _Date = None
    user_edit_date: _Date = None


class _Metadata(Struct, frozen=True):
    files_in_context: list[_Entry]


def exported(log: list[tuple[str, Record]]) -> bytes:
    """A path's last record is its active one."""
    active = dict(log)
    entries = [
        {
            "path": path,
            "record_state": "active" if active[path] is record else "stale",
            "record_source": record.source,
            "roo_read_date": record.read_date,
            "roo_edit_date": record.edit_date,
            "user_edit_date": record.user_edit_date,
        }
        for path, record in log
    ]
    return msgspec.json.format(jsonio.dumps({"files_in_context": entries}))


def parsed(data: bytes) -> list[tuple[str, Record]]:
    value = only_value("The metadata", data)
    try:
        entries = msgspec.convert(value, _Metadata, strict=False).files_in_context
    except (msgspec.ValidationError, UnicodeError) as error:
        raise _malformed(str(error)) from None
    if len(entries) > MAX_RECORDS:
        problem = f"An import takes {MAX_RECORDS:,} records. Leave out the stale ones."
        raise ResourceExhausted("TOO_MANY_RECORDS", problem, limit=MAX_RECORDS)
    log = []
    for index, entry in enumerate(entries):
        source = _SOURCES.get(re.sub(r"[\s_-]", "", entry.record_source.lower()))
        if not source:
            raise _malformed(f"record_source of record {index + 1} is none of {', '.join(Source)}")
        dates = (entry.roo_read_date, entry.roo_edit_date, entry.user_edit_date)
        if any(date and 1e9 <= date < 1e10 for date in dates):
            raise _malformed(f"record {index + 1} has a date in seconds, not milliseconds")
        log.append((entry.path, Record(0, source, *(None if d is None else int(d) for d in dates))))
    return log


def restore(tracker: Tracker, log: list[tuple[str, Record]]) -> list[str]:
    """Replace all that is tracked. Gives the paths that were left out, as outside or malformed."""
    draft, names, skipped = tracker.draft, {}, []
    for path in dict(log):
        try:
            names[path] = tracker.workspace.name(path)
        except CtxdError:
            skipped.append(jsonio.well_formed(path))
    draft.clear()
    for path, record in log:
        if path in names:
            draft.put(names[path], TrackedFile(replace(record, number=draft.next_number())))
    for path, file in draft.all().items():
        tracker.assume(path, file, _has_changed(tracker, path, file.record))
    return skipped


def _has_changed(tracker: Tracker, path: str, record: Record) -> bool:
    """The format has no hashes, so dates must decide."""
    modified = 1000 * tracker.disk.modified(path) - 1 if tracker.disk else 0
    return max(record.user_edit_date or 0, modified) > (record.read_date or 0)


def _malformed(cause: str) -> InvalidArgument:
    return InvalidArgument("MALFORMED_METADATA", f"This is not a task_metadata.json: {cause}.")
