"""A conversation, turn by turn: joins the pure parts to the store."""
