"""What the kernel says of AppArmor, and the way into a profile."""

import os

BACKENDS = ("bubblewrap", "landlock")
_PROFILES = "/sys/kernel/security/apparmor/policy/profiles"


def _text(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return file.read().decode(errors="replace").strip()
    except OSError:
        return ""


def loaded_profiles() -> dict[str, str]:
    """The mode of each of this product's profiles. Anyone may read these folders, unlike the list."""
    try:
        ours = [f"{_PROFILES}/{name}" for name in os.listdir(_PROFILES) if name.startswith("sandbox-kernel-")]
    except OSError:
        return {}
    return {_text(f"{folder}/name"): _text(f"{folder}/mode") for folder in ours}


def restricts_namespaces() -> bool:
    return _text("/proc/sys/kernel/apparmor_restrict_unprivileged_userns") == "1"


def confines(pid: int, profile: str) -> bool:
    return profile in _text(f"/proc/{pid}/attr/apparmor/current").rpartition(" (")[0].split("//&")


def enter(profile: str) -> None:
    """For good, and on top of any profile that this thread has."""
    try:
        with open("/proc/thread-self/attr/apparmor/current", "wb", 0) as attribute:
            attribute.write(f"stack {profile}".encode())
    except OSError as error:
        raise SystemExit(
            f"The AppArmor profile {profile} cannot be entered ({error.strerror}). "
            "If it was unloaded, load it again, or restart the sandbox to go on without it"
        ) from None
