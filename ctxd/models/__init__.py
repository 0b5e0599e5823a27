"""What ctxd knows about models: families, limits, budgets and overflow errors. No I/O."""
