"""The [fitting] section."""

from ctxd.messages.origin.conventions import Conventions
from ctxd.settings.section import Section


class FittingSettings(Section, frozen=True):
    recall: bool = True
    cache: bool = False
    exempt_tools: tuple[str, ...] = ()
    read_tools: tuple[str, ...] = ()
    write_tools: tuple[str, ...] = ()
    edit_tools: tuple[str, ...] = ()
    conventions: Conventions = Conventions()
