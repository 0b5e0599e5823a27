"""Starts coding agents so that they go through the proxy. No file of the user's is changed."""
