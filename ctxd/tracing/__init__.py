"""Looks back on a conversation: where a phrase went, and what a past turn sent."""
