"""Settings and statistics."""


class SettingsCalls:
    pass
