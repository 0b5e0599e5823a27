"""The choice of what stays after a cut: what each piece is worth, against what it costs."""
