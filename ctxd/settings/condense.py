"""The [condense] section."""

from ctxd.settings.section import Section


class CondenseSettings(Section, frozen=True):
    pass
