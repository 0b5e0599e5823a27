"""Model limits, budgets and providers' errors."""


class ModelCalls:
    pass
