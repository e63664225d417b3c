"""What is allowed, as data and pure functions. Nothing here does I/O."""
