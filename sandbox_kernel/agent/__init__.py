"""Tools that hand a sandbox to a language model."""
