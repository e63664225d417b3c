"""A profile of the user's own: rules that follow the generated ones, or a whole one in their place."""

import os
import re
from dataclasses import dataclass

from ...policy.advice import PREVIEW
from ...policy.layout import NARROWING
from ...policy.paths import WRITE
from ..base import Access, BackendError, LaunchError, Placement
from .language import Form, Profile, render
from .profile import for_command

_WHOLE = re.compile(r"(\s|;.*\n)*\(version\s")


@dataclass(frozen=True)
class OwnProfile:
    path: str
    text: str
    parameters: dict[str, str]

    def check(self, access: Access) -> None:
        files = access.files
        if files.check(self.path, WRITE).allowed and not files.check("/", WRITE).allowed:
            raise LaunchError(
                f"Commands could rewrite the profile {self.path}. Keep it where they cannot write"
            )
        narrowed = any(name.startswith((NARROWING, PREVIEW)) for name in (*files.caps, *access.network.caps))
        if narrowed and _WHOLE.match(self.text):
            raise LaunchError(
                f"Narrower settings cannot hold under the whole profile {self.path}. "
                "Remove its (version 1) line, so that it adds to the generated one"
            )

    def applied_to(self, rules: list[Form], tag: str) -> Profile:
        generated = render([] if _WHOLE.match(self.text) else for_command(rules, tag))
        text = f"{generated.text}{self.text}\n{render(for_command([], tag)).text}"
        return Profile(text, generated.parameters | self.parameters)


def load(placement: Placement) -> OwnProfile | None:
    if (spelled := placement.options.get("profile")) is None:
        return None
    if placement.capped:
        raise BackendError("A profile of your own could pass the operator's ceiling. Remove the option.")
    path = os.path.expanduser(spelled)
    if not os.path.isabs(path) or "\0" in path:
        raise BackendError(f"Its profile cannot be {spelled!r}. Give the absolute path of a file of rules.")
    if os.path.realpath(path) != os.path.normpath(path):
        raise BackendError(f"A link leads to its profile. Name the file itself: {os.path.realpath(path)}.")
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), encoding="utf-8") as file:
            text = file.read()
    except (OSError, UnicodeError) as error:
        raise BackendError(f"Its profile {path} cannot be read: {error}. Change backend_options.") from error
    home = os.path.realpath(os.path.expanduser("~"))
    parameters = {"WORKSPACE": placement.workspace, "TMPDIR": placement.temp, "HOME": home}
    return OwnProfile(os.path.normpath(path), text, parameters)
