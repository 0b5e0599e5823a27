"""The whole settings file."""

from ctxd.settings.condense import CondenseSettings
from ctxd.settings.fitting import FittingSettings
from ctxd.settings.offload import OffloadSettings
from ctxd.settings.section import Section
from ctxd.settings.workspace import WorkspaceSettings


class Settings(Section, frozen=True):
    fitting: FittingSettings = FittingSettings()
    offload: OffloadSettings = OffloadSettings()
    condense: CondenseSettings = CondenseSettings()
    workspace: WorkspaceSettings = WorkspaceSettings()
