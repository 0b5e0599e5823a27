"""Changes settings.toml in place, keeping its comments and layout."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import InlineTable

from ctxd.errors import FailedPrecondition, InvalidArgument
from ctxd.home import write_atomically
from ctxd.settings import file
from ctxd.settings.tables import TENANTS, Key, Table, dotted, leaves, merged
from ctxd.settings.validation import check_key, tenant_table, validated

_EDITING = threading.Lock()


def edit(path: Path, tenant: str, values: dict[Key, Any], resets: Sequence[Key] = ()) -> None:
    """Remove all that is under `resets`, then set `values`: all of it or none.

    With a `tenant`, the keys are in that tenant's own tables. The empty key resets every setting.
    """
    for key in (*values, *resets):
        check_key(key)
    root = (TENANTS, tenant) if tenant else ()
    with _EDITING:
        text = file.decoded(file.read_bytes(path))
        before = file.parsed(text)
        try:
            _validate_for_all(before)
        except InvalidArgument as error:
            raise file.broken(error.message, **error.details) from None
        old = dict(leaves(before))
        removed = [key for key in old if _is_under(key, root, resets)]
        added = dict(leaf for key, value in values.items() for leaf in leaves(value, root + key))
        new = {key: value for key, value in old.items() if key not in removed} | added
        _validate_for_all(merged(*(_nested(key, value) for key, value in new.items())))
        if new != old:
            _save(path, _rewritten(text, removed, added, new))


def _is_under(key: Key, root: Key, prefixes: Sequence[Key]) -> bool:
    is_own = bool(root) or key[0] != TENANTS
    return is_own and any(key[: len(root + prefix)] == root + prefix for prefix in prefixes)


def _nested(key: Key, value: Any) -> Table:
    if value is None:
        raise InvalidArgument("INVALID_SETTING", f"{dotted(key)} has no value. Reset it instead.")
    return {key[0]: _nested(key[1:], value) if key[1:] else value}


def _validate_for_all(table: Table) -> None:
    validated(tenant_table(table, ""))
    for tenant in table.get(TENANTS, ()):
        try:
            validated(tenant_table(table, tenant))
        except InvalidArgument as error:
            message = f"In [{dotted((TENANTS, tenant))}], {error.message}"
            raise InvalidArgument(error.reason, message, **error.details) from None


def _rewritten(text: str, removed: list[Key], added: dict[Key, Any], wanted: dict[Key, Any]) -> str:
    # Beside dotted keys, tomlkit can misplace a new table's header; an inline table has none.
    for inline in (False, True):
        with suppress(TOMLKitError, FailedPrecondition):
            document = tomlkit.parse(text.replace("\r\n", "\n"))
            for key in removed:
                if key not in added:
                    del _table_of(document, key, inline)[key[-1]]
            for key, value in added.items():
                _table_of(document, key, inline)[key[-1]] = value
            result = document.as_string()
            if dict(leaves(file.parsed(result))) == wanted:
                return result.replace("\n", "\r\n") if "\r\n" in text else result
    problem = "This change does not fit the layout of settings.toml. Make it by hand."
    raise FailedPrecondition("SETTINGS_NOT_SAVED", problem)


def _table_of(document: tomlkit.TOMLDocument, key: Key, inline: bool) -> Any:
    table: Any = document
    for depth, name in enumerate(key[:-1], 2):
        inline = inline or isinstance(table, InlineTable)
        if name not in table:
            table[name] = tomlkit.inline_table() if inline else tomlkit.table(depth < len(key))
        table = table[name]
    return table


def _save(path: Path, text: str) -> None:
    try:
        # A link into a folder of dotfiles stays a link.
        write_atomically(path.resolve(), text.encode())
    except UnicodeEncodeError:
        raise InvalidArgument("INVALID_SETTING", "A value holds half of a character.") from None
    except OSError as error:
        problem = f"Cannot write {path}: {error.strerror}. It is as it was."
        raise FailedPrecondition("SETTINGS_NOT_SAVED", problem) from None
