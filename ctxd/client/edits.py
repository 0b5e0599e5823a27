"""Edit history."""


class EditHistoryCalls:
    pass
