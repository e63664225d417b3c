"""The parts of the supervisor that are done another way on Windows."""
