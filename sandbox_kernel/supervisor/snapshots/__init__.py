"""Checkpoints and previews. Nothing here is imported until one is asked for."""
