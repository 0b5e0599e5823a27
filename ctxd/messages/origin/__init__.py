"""Tells the user's words from what hosts, tools and other agents put in the user role."""
