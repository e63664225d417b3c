"""How a command is confined: probe the host, plan as plain data, then enforce."""

BACKEND_NAMES = ("auto", "bubblewrap", "landlock", "oci", "podman", "seatbelt", "windows")
AUTOMATIC = ("bubblewrap", "landlock")
