"""Completes a command's variables on Windows, where their names ignore case."""

from collections.abc import Mapping

from ...policy.environment import without_secrets


def command_env(given: Mapping[str, str], own_temp: str | None) -> dict[str, str]:
    # Python would write to a pipe in the ANSI code page, which cannot be told from the OEM one.
    env = {"PYTHONIOENCODING": "utf-8"} | without_secrets(
        {name.upper(): text for name, text in given.items()}
    )
    temp = dict.fromkeys(("TEMP", "TMP", "TMPDIR"), own_temp.replace("/", "\\")) if own_temp else {}
    return env | temp
