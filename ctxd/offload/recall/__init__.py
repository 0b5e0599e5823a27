"""Ranks the passages of a conversation: for `context_search`, and to recall them unasked."""
