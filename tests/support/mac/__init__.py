"""A stand-in for macOS, on Linux. It shows what our code does, not what a Mac does."""
