"""The variables that a command starts with."""

import re
import sys
from collections.abc import Mapping

_BASIC = re.compile(
    r"PATH|HOME|USER|LOGNAME|SHELL|TERM|TZ|LANG|LANGUAGE|LC_[A-Z]+|LD_LIBRARY_PATH"
    r"|VIRTUAL_ENV|CONDA_PREFIX|PYENV_ROOT|JAVA_HOME|CUDA_HOME|(CUDA|HIP|ROCR)_VISIBLE_DEVICES"
    r"|SSL_CERT_(FILE|DIR)|(REQUESTS|CURL|AWS)_CA_BUNDLE|GIT_SSL_CAINFO|NODE_EXTRA_CA_CERTS|PIP_CERT"
)
# Elsewhere these are the user's own, and USERNAME is often half of a login.
_BASIC_ON_WINDOWS = re.compile(
    r"SYSTEM(ROOT|DRIVE)|WINDIR|COMSPEC|PATHEXT|OS|USER(NAME|PROFILE|DOMAIN)|HOME(DRIVE|PATH)|(LOCAL)?APPDATA"
    r"|(COMMON)?PROGRAM(FILES(\(X86\))?|W6432|DATA)|PROCESSOR_ARCHITECTURE|NUMBER_OF_PROCESSORS"
)
_NEVER = re.compile(
    r"(JUPYTER|JPY_)\w*(TOKEN|SECRET|PASSWORD|CRYPT_KEY)\w*|CONFIGPROXY_AUTH_TOKEN|NOTEBOOK_ARGS"
    r"|SSH_AUTH_SOCK|SSH_AGENT_PID|GPG_AGENT_INFO|DBUS_SESSION_BUS_ADDRESS"
    r"|VSCODE_(IPC_HOOK\w*|GIT_IPC_HANDLE)"
)
PROXY_VARIABLES = tuple(
    spelling
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy")
    for spelling in (name, name.upper())
)

# Caches that unconfined tools would later trust, each moved to a folder in the workspace's own cache.
CACHE_VARIABLES = {
    "PIP_CACHE_DIR": "pip",
    "UV_CACHE_DIR": "uv",
    "POETRY_CACHE_DIR": "poetry",
    "CONDA_PKGS_DIRS": "conda",
    "npm_config_cache": "npm",
    "npm_config_store_dir": "pnpm",
    "YARN_CACHE_FOLDER": "yarn",
    "CARGO_HOME": "cargo",
    "GOCACHE": "go-build",
    "GOMODCACHE": "go-mod",
    "GRADLE_USER_HOME": "gradle",
    "PUB_CACHE": "pub",
    "CCACHE_DIR": "ccache",
    "TRITON_CACHE_DIR": "triton",
    "TORCH_EXTENSIONS_DIR": "torch-extensions",
    "CUDA_CACHE_PATH": "cuda",
    "NUMBA_CACHE_DIR": "numba",
}


def is_basic(name: str) -> bool:
    return bool(_BASIC.fullmatch(name) or (sys.platform == "win32" and _BASIC_ON_WINDOWS.fullmatch(name)))


def without_secrets(env: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in env.items() if not _NEVER.fullmatch(name)}


def cache_variables(env: Mapping[str, str], cache: str) -> dict[str, str]:
    moved = {name: f"{cache}/{folder}" for name, folder in CACHE_VARIABLES.items()}
    if " " not in cache:
        # Maven splits these options at spaces, whatever the quoting.
        moved["MAVEN_OPTS"] = f"{env.get('MAVEN_OPTS', '')} -Dmaven.repo.local={cache}/maven".strip()
    return moved


def proxy_variables(port: int) -> dict[str, str]:
    proxy, own = f"http://127.0.0.1:{port}", "localhost,127.0.0.1,::1,0.0.0.0"
    names = (name for name in PROXY_VARIABLES if name.lower() != "all_proxy")
    return {name: own if name.lower() == "no_proxy" else proxy for name in names}
