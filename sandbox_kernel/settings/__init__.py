"""Settings, from `sandbox_kernel_config.py` and `.json` in Jupyter's config folders."""

from .locations import config_files, existing_files
from .values import Settings

__all__ = ["Settings", "config_files", "load_settings"]


def load_settings() -> Settings:
    """Raises `PolicyError` if any config file is broken or cannot be read."""
    if not (files := existing_files()):
        return Settings()
    # Only now is traitlets worth importing.
    from .loading import load_files

    return load_files(files)
