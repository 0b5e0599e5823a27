"""The planner, the view that a plan gives, and text truncation. No I/O."""
