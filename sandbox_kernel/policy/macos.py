"""What macOS adds to the tables of the default policy. Paths that start with `~/` are in the home."""

_SUPPORT = "~/Library/Application Support"

HIDDEN_IN_HOME = (
    *("~/Library/Keychains", "~/Library/Cookies", "~/Library/HTTPStorages", "~/Library/Accounts"),
    *("~/Library/Safari", "~/Library/Mail", "~/Library/Messages"),
    *("~/Library/Containers", "~/Library/Group Containers"),
    *(f"{_SUPPORT}/{name}" for name in ("Google/Chrome", "Chromium", "Firefox", "Microsoft Edge")),
    *(f"{_SUPPORT}/{name}" for name in ("BraveSoftware", "com.apple.TCC", "doctl", "pypoetry/auth.toml")),
)
HIDDEN_ON_HOST = ("/Library/Keychains", "/private/var/db/dslocal", "/private/etc/master.passwd")

# Launch agents, login items, kernel specs, Python's user packages and every program's settings.
PROTECTED_IN_HOME = ("~/Library", "~/Applications")
# It tells `git`, `cc` and the other stubs in /usr/bin which program to run.
PROTECTED_IN_TEMP = ("xcrun_db",)

JUPYTER_DATA = ("~/Library/Jupyter", f"{_SUPPORT}/Jupyter")

# Second names for files, which no symlink gives away.
ALIASES = (
    *("/.vol", "/.nofollow", "/.resolve"),
    *(f"/System/Volumes/Data/{name}" for name in ("Users", "private", "Volumes", "Library", "opt", "usr")),
)

SYSTEM_FOLDERS = (
    *("/System", "/Library", "/Applications/Xcode.app", "/private/var/select"),
    *("/private/var/db/dyld", "/private/var/db/timezone", "/private/var/db/oah"),
)
