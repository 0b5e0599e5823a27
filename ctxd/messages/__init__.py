"""The message model, the dialects that map onto it, steps and repair. No I/O."""
