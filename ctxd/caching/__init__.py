"""The provider's prompt cache: markers, what it will serve, and what that costs. No I/O."""
