"""Which files the model has seen, and whether what it saw still holds."""
