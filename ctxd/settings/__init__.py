"""The settings file, and the limits and budgets that follow from it."""
