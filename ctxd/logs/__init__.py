"""Reads saved conversations: request files, and the logs that agents write."""
