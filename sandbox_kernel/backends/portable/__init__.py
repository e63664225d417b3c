"""What the supervisor needs of a system that has no /proc, such as macOS."""
