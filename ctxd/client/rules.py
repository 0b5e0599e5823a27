"""Rules and workflows."""


class RulesCalls:
    pass
