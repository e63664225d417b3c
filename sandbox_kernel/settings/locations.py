"""Where config files are looked for."""

import os

from jupyter_core import paths

from ..policy.errors import PolicyError

_NAMES = ("sandbox_kernel_config.json", "sandbox_kernel_config.py")
# JUPYTER_PLATFORM_DIRS and XDG_CONFIG_DIRS change SYSTEM_CONFIG_PATH, and must not shake off a ceiling.
_ALWAYS_SYSTEM = ("/usr/local/etc/jupyter", "/etc/jupyter", "/etc/xdg/jupyter") if os.name == "posix" else ()


def _absolute(folders: list[str]) -> list[str]:
    # A relative entry would be read from the current folder, which commands can write.
    return list(dict.fromkeys(os.path.normpath(folder) for folder in folders if os.path.isabs(folder)))


def system_folders() -> list[str]:
    return _absolute([*paths.SYSTEM_CONFIG_PATH, *_ALWAYS_SYSTEM])


def config_files() -> list[str]:
    """Every file that would be read, whether or not it exists. The first has the last word."""
    folders = _absolute([*paths.jupyter_config_path(), *system_folders()])
    return [os.path.join(folder, name) for folder in folders for name in _NAMES]


def existing_files() -> list[str]:
    found = []
    for path in config_files():
        try:
            os.lstat(path)
        except (FileNotFoundError, NotADirectoryError):
            continue
        except OSError as error:
            raise PolicyError(
                f"Cannot tell whether the config file {path} exists: {error.strerror}. "
                "Make its folder readable."
            ) from None
        found.append(path)
    return found
