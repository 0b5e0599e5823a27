"""Keeps content out of the window, gives it back, and looks after what is stored."""
