"""The whole settings file, as one tenant sees it."""

from msgspec import field

from ctxd.settings.condense import CondenseSettings
from ctxd.settings.fitting import FittingSettings
from ctxd.settings.offload import OffloadSettings
from ctxd.settings.proxy import ProxySettings
from ctxd.settings.quotas import QuotaSettings
from ctxd.settings.section import Section
from ctxd.settings.size import Overrides, SizePolicy, TextPolicy
from ctxd.settings.workspace import WorkspaceSettings


class Settings(Section, frozen=True):
    size: SizePolicy = SizePolicy()
    text: TextPolicy = TextPolicy()
    providers: dict[str, Overrides] = field(default_factory=dict)
    models: dict[str, Overrides] = field(default_factory=dict)
    fitting: FittingSettings = FittingSettings()
    offload: OffloadSettings = OffloadSettings()
    condense: CondenseSettings = CondenseSettings()
    workspace: WorkspaceSettings = WorkspaceSettings()
    proxy: ProxySettings = ProxySettings()
    quotas: QuotaSettings = QuotaSettings()
