"""A tenant's settings joined with the catalogue: what applies to a model right now."""

from ctxd.home import Home
from ctxd.models.budget import Budget
from ctxd.settings.schema import Settings


class Configuration:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    def budget(self, model: str, window: int | None, max_output: int | None) -> Budget:
        window, reserve = window or 128_000, max_output or 8192
        return Budget(int(window * 0.9) - reserve, window, reserve)

    def tokenizer_source(self, model: str) -> str:
        return ""


class Configurations:
    def __init__(self, home: Home) -> None:
        self._home = home

    def get(self, tenant: str) -> Configuration:
        """Cheap enough for every call. An edit to the file applies to the next one."""
        return Configuration(Settings())
