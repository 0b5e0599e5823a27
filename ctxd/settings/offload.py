"""The [offload] section."""

from ctxd.settings.section import Section


class OffloadSettings(Section, frozen=True):
    pass
