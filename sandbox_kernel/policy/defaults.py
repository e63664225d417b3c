"""The tables behind the default policy. Paths that start with `~/` are in the home."""

import re
import sys

from . import macos
from .profiles import PROFILES

_ON_MAC = sys.platform == "darwin"
_HIDDEN_ON_WINDOWS = (
    *("~/_netrc", "~/AppData/Roaming/gcloud", "~/AppData/Roaming/GitHub CLI", "~/AppData/Roaming/gnupg"),
    *("~/AppData/Roaming/postgresql", "~/AppData/Roaming/rclone", "~/AppData/Roaming/Mozilla"),
    *("~/AppData/Roaming/Microsoft/Credentials", "~/AppData/Roaming/Microsoft/Protect"),
    *("~/AppData/Local/Microsoft/Credentials", "~/AppData/Local/Microsoft/Edge", "~/AppData/Local/Google"),
)

HIDDEN_IN_HOME = (
    *(_HIDDEN_ON_WINDOWS if sys.platform == "win32" else ()),
    *("~/.ssh", "~/.gnupg", "~/.password-store", "~/.local/share/keyrings", "~/.pki"),
    *("~/.aws", "~/.azure", "~/.config/gcloud", "~/.boto", "~/.s3cfg", "~/.oci", "~/.config/doctl"),
    *("~/.kube", "~/.docker/config.json", "~/.config/containers/auth.json", "~/.config/rclone"),
    *("~/.netrc", "~/.git-credentials", "~/.config/git/credentials", "~/.config/hub", "~/.config/glab-cli"),
    *("~/.pypirc", "~/.cargo/credentials", "~/.cargo/credentials.toml", "~/.gem/credentials"),
    *("~/.pgpass", "~/.my.cnf", "~/.databrickscfg", "~/.snowflake", "~/.modal.toml", "~/.vault-token"),
    *("~/.terraform.d/credentials.tfrc.json", "~/.huggingface/token", "~/.config/op"),
    *("~/.codex/auth.json", "~/.claude/.credentials.json", "~/.Xauthority"),
    *("~/.mozilla", "~/.config/google-chrome", "~/.config/chromium"),
    *(login for profile in PROFILES.values() for login in profile.logins),
    *(macos.HIDDEN_IN_HOME if _ON_MAC else ()),
)

# Hidden where the user could read them, which is mostly as root or in a pod.
HIDDEN_ON_HOST = (
    *("/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/ssl/private"),
    *("/etc/ssh/ssh_host_ecdsa_key", "/etc/ssh/ssh_host_ed25519_key", "/etc/ssh/ssh_host_rsa_key"),
    *("/run/secrets", "/var/run/secrets"),
    *(macos.HIDDEN_ON_HOST if _ON_MAC else ()),
)

# Variables that move a credential. The place that they name is hidden as well.
CREDENTIAL_VARIABLES = (
    *("AWS_SHARED_CREDENTIALS_FILE", "AWS_WEB_IDENTITY_TOKEN_FILE", "AZURE_CONFIG_DIR", "CLOUDSDK_CONFIG"),
    *("GOOGLE_APPLICATION_CREDENTIALS", "GH_CONFIG_DIR", "GNUPGHOME", "HF_TOKEN_PATH", "KAGGLE_CONFIG_DIR"),
    *("KUBECONFIG", "NETRC", "PGPASSFILE", "XAUTHORITY"),
)

# Dot entries of the home that nothing runs or trusts.
HARMLESS_IN_HOME = (
    *(".ipynb_checkpoints", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".coverage"),
    *(".python_history", ".sqlite_history", ".node_repl_history", ".Rhistory", ".lesshst", ".wget-hsts"),
    *(".gitignore", ".dockerignore", ".DS_Store"),
)

# Windows keeps in these what other systems keep in dot entries.
PROTECTED_IN_HOME: tuple[str, ...] = (
    ("~/AppData", "~/Documents/PowerShell", "~/Documents/WindowsPowerShell")
    if sys.platform == "win32"
    else ()
) + (macos.PROTECTED_IN_HOME if _ON_MAC else ())
PROTECTED_IN_TEMP = macos.PROTECTED_IN_TEMP if _ON_MAC else ()
PROTECTED_IN_WORKSPACE = (".ssh", ".aws", ".npmrc", ".netrc", ".hg", ".svn")
PROTECTED_MODULES = ("ipykernel_launcher", "sandbox_kernel")
PROTECTED_IN_GIT = ("hooks", "config", "config.worktree", "commondir", "gitdir", "objects/info/alternates")

# What `baseline="deny"` starts from, beside the Python environment.
SYSTEM_FOLDERS = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/etc/resolv.conf", "/opt"),
    *("/proc", "/sys", "/nix/store", "/snap", "/var/cache/fontconfig"),
    *(macos.SYSTEM_FOLDERS if _ON_MAC else ()),
)

# Where Jupyter keeps its data if no variable says otherwise.
JUPYTER_DATA = ("~/.local/share/jupyter", *(macos.JUPYTER_DATA if _ON_MAC else ()))
ALIASES = macos.ALIASES if _ON_MAC else ()

DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty", "/dev/ptmx")
GPU_DEVICES = ("/dev/nvidia*", "/dev/kfd", "/dev/dri", "/dev/dxg", "/dev/gdrdrv", "/dev/accel")

# Name services that the C library asks about users and groups.
LOOKUP_SOCKETS = ("/run/nscd/socket", "/var/lib/sss/pipes/nss", "/run/systemd/userdb", "/run/nslcd/socket")

_HARMLESS_WRITE = re.compile(
    r"/__pycache__(/|$)"
    r"|/(\.[\w-]*history[\w.-]*|\.lesshst\w*|\.wget-hsts|\.viminfo[\w.]*|history\.sqlite[\w-]*)$"
    r"|/(\.cache/|var/cache/|\.)fontconfig(/|$)|/fonts(/.*)?/\.uuid[\w.-]*$"
    r"|/(\.cache/|\.config/|\.)matplotlib(/|$)"
    r"|/\.cache/huggingface/\.[\w.-]+$|/\.cache/(mesa_shader_cache\w*|jedi|parso|dconf)(/|$)"
    r"|/Library/Caches/com\.apple\.python(/|$)|/xcrun_db[\w-]*$"
    r"|/\.conda(/environments\.txt)?$|/\.(config/(procps|go/telemetry)|local/state/lesshst\w*)(/|$)"
)


def is_harmless_write(path: str) -> bool:
    """Whether programs shrug off a refusal here, so that it deserves neither a prompt nor a record."""
    return _HARMLESS_WRITE.search(path) is not None
