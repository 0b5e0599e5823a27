"""Replays a saved conversation under several strategies, and stores nothing."""
