"""The base of every table in the settings file."""

from msgspec import Struct


class Section(Struct, frozen=True, forbid_unknown_fields=True):
    """Every field has a default; bounds are `Annotated[..., msgspec.Meta(...)]`."""
