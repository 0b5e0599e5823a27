"""Turns tables into `Settings`, or names the key that is wrong."""

import difflib
from enum import Enum
from typing import Any, get_args, get_origin

import msgspec

from ctxd.errors import InvalidArgument
from ctxd.settings.prices import NEEDS
from ctxd.settings.schema import Settings
from ctxd.settings.tables import TENANTS, Key, Table, dotted, merged

_BOUNDS = (("min_tokens", "max_tokens"), ("min_lines", "max_lines"))


def tenant_table(file: Table, tenant: str) -> Table:
    """The file's tables, with the tenant's own laid over them."""
    tenants = file.get(TENANTS, {})
    own = tenants.get(tenant, {}) if isinstance(tenants, dict) else None
    if not isinstance(own, dict):
        raise _mistake((TENANTS,), "must hold one table for each tenant")
    return merged({name: value for name, value in file.items() if name != TENANTS}, own)


def validated(table: Table) -> Settings:
    settings: Settings = _converted(table, Settings, ())
    scopes = {
        (group, name): overrides
        for group in ("providers", "models")
        for name, overrides in table.get(group, {}).items()
    }
    for section in ("size", "text"):
        common = msgspec.structs.asdict(getattr(settings, section))
        _check_bounds(common, (section,))
        for key, overrides in scopes.items():
            _check_bounds(common | overrides.get(section, {}), (*key, section))
    for key, overrides in scopes.items():
        prices = overrides.get("prices", {})
        for name, needed in NEEDS.items():
            if name in prices and needed not in prices:
                raise _mistake((*key, "prices", name), f"needs {needed} in the same table")
    return settings


def check_key(key: Key) -> None:
    """Raises unless the key names a setting or a table of them."""
    kind: Any = Settings
    for depth in range(len(key)):
        kind = _child_type(kind, key[: depth + 1])


def _converted(value: Any, kind: Any, key: Key) -> Any:
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        problem = str(error)
    # msgspec's own path leaves out the keys of a dict, so look for the innermost mistake.
    if isinstance(value, dict) and (_is_section(kind) or get_origin(kind) is dict):
        for name, child in value.items():
            _converted(child, _child_type(kind, (*key, name)), (*key, name))
    if isinstance(kind, type) and issubclass(kind, Enum):
        raise _mistake(key, "must be one of " + ", ".join(f'"{each.value}"' for each in kind))
    problem = problem.replace(" | null", "").replace("`object`", "a table").rstrip(".")
    raise _mistake(key, f"is wrong: {problem[0].lower()}{problem[1:]}")


def _child_type(parent: Any, key: Key) -> Any:
    if get_origin(parent) is dict:
        return get_args(parent)[1]
    fields = msgspec.structs.fields(parent) if _is_section(parent) else ()
    types = {field.encode_name: field.type for field in fields}
    if key[-1] in types:
        return types[key[-1]]
    if close := difflib.get_close_matches(key[-1].lower(), types, n=1):
        raise _mistake(key, f"is not a setting. Use {close[0]}")
    if key[0] == "models" and len(key) == 3 and key[-1][:1].isdigit():
        raise _mistake(key, 'is not a setting. Quote a name that has a dot: models."gpt-4.1"')
    raise _mistake(key, "is not a setting" + (f". Use one of {', '.join(types)}" if types else ""))


def _is_section(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, msgspec.Struct)


def _check_bounds(policy: Table, key: Key) -> None:
    for low, high in _BOUNDS:
        if policy.get(high) and policy[low] > policy[high]:
            raise _mistake((*key, low), f"is {policy[low]}, above {high} of {policy[high]}")


def _mistake(key: Key, problem: str) -> InvalidArgument:
    return InvalidArgument("INVALID_SETTING", f"{dotted(key)} {problem}.", key=dotted(key))
