"""Condensation: summarisers, their prompts, and the operations that run them."""
