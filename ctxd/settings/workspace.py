"""The [workspace] section."""

from ctxd.settings.section import Section


class WorkspaceSettings(Section, frozen=True):
    pass
