"""Programs whose subcommand says what they do."""

from typing import NamedTuple

from ..results import Verdict
from . import by_name
from .programs import ADMINISTER, OBSERVE, POWER, REMOVE, SERVICE, SYSTEM_PACKAGE, USE, WRITE, login


class Tool(NamedTuple):
    default: Verdict
    verbs: dict[str, Verdict]  # "a" or "a/b" for operands, "-x" for an option, "." for no operands
    valued: str = ""


def _tool(default: Verdict, verbs: dict[str, Verdict], valued: str = "") -> Tool:
    return Tool(default, by_name(verbs), valued)


_ROOTLESS = SYSTEM_PACKAGE._replace(needs_root=False)
_QUERY = USE._replace(reason="looks up packages")

GLOBAL_OPTIONS = by_name(
    {
        "docker podman nerdctl docker-compose": "-H -c -l -f --host --context --config --log-level --file",
        "kubectl oc": "-n -s --namespace --context --kubeconfig --cluster --user --server",
        "helm": "-n --namespace --kube-context --kubeconfig",
        "aws": "--profile --region --output --endpoint-url --query",
        "gcloud": "--project --account --configuration --format",
        "gsutil": "-o -h -u",
        "gh": "-R --repo",
        "make gmake": "-C -f -I --directory --file",
        "terraform tofu": "-chdir -var -var-file -target",
    }
)

TOOLS = by_name(
    {
        "git": _tool(
            USE,
            {
                "clean rm": REMOVE,
                "reset restore mv apply stash/drop stash/clear filter-branch filter-repo": WRITE,
                "credential credential-store": login("~/.git-credentials"),
            },
            "-C -c -m --git-dir --work-tree --namespace --config-env",
        ),
        "systemctl": _tool(
            SERVICE,
            {
                """. status show cat is-active is-enabled is-failed is-system-running get-default
                list-units list-unit-files list-timers list-sockets list-jobs list-dependencies""": OBSERVE,
                """reboot soft-reboot poweroff halt kexec suspend hibernate hybrid-sleep rescue
                emergency isolate start/reboot.target start/poweroff.target start/halt.target""": POWER,
            },
            "-t -p -H -M -n -o -s --type --state --property --host --machine --lines --output --signal",
        ),
        "service rc-service invoke-rc.d": _tool(SERVICE, {"*/status --status-all": OBSERVE}),
        "launchctl supervisorctl pm2 sv initctl": _tool(SERVICE, {"list status": USE}, "-c"),
        "loginctl": _tool(SERVICE, {". list-sessions list-users show-user": USE}),
        "crontab": _tool(SERVICE._replace(reason="changes scheduled jobs"), {"-l": USE}, "-u"),
        "hostnamectl timedatectl localectl": _tool(ADMINISTER, {". status show": OBSERVE}),
        "mount": _tool(ADMINISTER, {"-a --all": ADMINISTER, ".": USE}, "-t"),
        "sysctl": _tool(USE, {"-w --write -p --load --system": ADMINISTER}),
        "ldconfig": _tool(ADMINISTER, {"-p --print-cache": USE}),
        "ifconfig route": _tool(USE, {"*/* add del": ADMINISTER}),
        "ip": _tool(USE, {"*/add */del */delete */set */flush */change */replace */exec": ADMINISTER}),
        "fuser": _tool(USE, {"-k --kill": Verdict("service-control", "signals a process", "signal")}),
        "apt apt-get aptitude apt-cache apt-mark": _tool(
            SYSTEM_PACKAGE,
            {
                """-s --simulate --dry-run . list search show showpkg policy depends rdepends
                madison pkgnames changelog showmanual showauto showhold help""": _QUERY,
                "download source": WRITE,
            },
            "-o -c -t --option --config-file --target-release",
        ),
        "dnf yum microdnf tdnf zypper apk port": _tool(
            SYSTEM_PACKAGE,
            {". list search se info provides repolist repoquery check-update help": _QUERY},
            "-c -x -X --config --exclude --enablerepo --disablerepo --repo --repository --setopt",
        ),
        "dpkg": _tool(
            SYSTEM_PACKAGE,
            {
                """-l -L -s -S -c -I -p --list --listfiles --status --search --contents --info
                --get-selections --print-architecture --compare-versions""": _QUERY,
                "-x -X --extract": WRITE,
            },
        ),
        "rpm": _tool(SYSTEM_PACKAGE, {"-q --query -V --verify": _QUERY}),
        "pacman": _tool(SYSTEM_PACKAGE, {"-R": SYSTEM_PACKAGE, "-Q --query -s -i": _QUERY}),
        "snap": _tool(SYSTEM_PACKAGE, {". list find info version help run": _QUERY}),
        "nix-env yay": _tool(_ROOTLESS, {"-q -Q --query": _QUERY}),
        "brew flatpak": _tool(
            _ROOTLESS,
            {
                "services": SERVICE,
                ". list ls search info outdated deps config doctor help shellenv": _QUERY,
            },
        ),
        "hf huggingface-cli": _tool(
            USE,
            {
                "auth login logout whoami upload upload-large-folder repo repo-files jobs": login(
                    "~/.cache/huggingface/token"
                ),
                "download": WRITE,
            },
        ),
        "wandb": _tool(USE, {"login sync agent sweep artifact": login("~/.netrc")}),
        "twine": _tool(USE, {"upload": login("~/.pypirc")}),
        "getent": _tool(OBSERVE, {"shadow gshadow": login("/etc/shadow"), "hosts ahosts": USE}),
    }
)

# Subcommands of installers and container engines that use a saved login.
LOGINS = by_name(
    {
        "docker podman nerdctl": ("login logout push", login("~/.docker")),
        "npm pnpm yarn": ("login adduser publish token whoami", login("~/.npmrc")),
        "cargo": ("login publish", login("~/.cargo/credentials.toml")),
    }
)


class Installer(NamedTuple):
    tool: str
    verbs: dict[str, str]  # subcommand -> scope; a scope that ends in "-" needs no network
    valued: str = ""
    locations: tuple[tuple[str, str], ...] = ()  # options, and the kind of place that they name


_PIP_VALUED = """-r -c -e -i -f -t -d -w --requirement --constraint --editable --index-url
    --extra-index-url --target --find-links --prefix --root --python --proxy --cache-dir --log
    --timeout --retries --cert --trusted-host --dest --platform --python-version --only-binary
    --no-binary --progress-bar --upgrade-strategy --exists-action"""
_PIP = {"install": "environment", "uninstall": "environment-", "download wheel": "project"}
_UV = {
    "pip/install pip/sync": "environment",
    "pip/uninstall": "environment-",
    "add remove sync lock pip/compile": "project",
    "tool/install tool/upgrade tool/run python/install self/update": "user",
    "tool/uninstall python/uninstall": "user-",
}
_CONDA = {
    "install create update upgrade env/create env/update": "environment",
    "remove uninstall clean env/remove": "environment-",
}
_NODE = {
    "install i in ci add update up upgrade install-test dlx create": "project",
    "uninstall remove rm un prune": "project-",
    "global/add global/upgrade": "global",
    "link global/remove": "global-",
}
_NODE_VALUED = "-C --prefix --cwd --dir --registry --cache --filter --workspace --loglevel"
_NODE_PLACES = (("-C --prefix --cwd --dir", "folder"),)
_PROJECT = by_name({"install add update upgrade remove uninstall sync lock require": "project"})

INSTALLERS = by_name(
    {
        "pip": Installer(
            "pip",
            by_name(_PIP),
            _PIP_VALUED,
            (("-t --target --prefix --root", "folder"), ("--python", "python")),
        ),
        "easy_install ensurepip": Installer("pip", {"*": "environment", ".": "environment"}),
        "uv": Installer(
            "uv",
            by_name(_UV),
            _PIP_VALUED + " -p --directory --project --with --extra --group --index --config-file --color",
            (("-t --target --prefix", "folder"), ("-p --python", "python")),
        ),
        "uvx": Installer("uv", {"*": "user"}, "--from --with -p --python"),
        "conda mamba micromamba": Installer(
            "conda",
            by_name(_CONDA),
            "-n -p -c -f -r --name --prefix --channel --file --root-prefix --cwd --solver",
            (("-p --prefix", "folder"), ("-n --name", "name")),
        ),
        "pipx": Installer(
            "pipx",
            by_name({"install inject upgrade upgrade-all reinstall run": "user", "uninstall": "user-"}),
            "--python --spec",
        ),
        "npm pnpm bun": Installer("", by_name(_NODE), _NODE_VALUED, _NODE_PLACES),
        "yarn": Installer("", by_name({**_NODE, ".": "project"}), _NODE_VALUED, _NODE_PLACES),
        "poetry pdm pipenv pixi rye hatch composer": Installer("", _PROJECT, "-C --directory"),
        "bundle": Installer("", {**_PROJECT, ".": "project"}),
        "cargo": Installer(
            "",
            by_name({"install binstall": "user", "uninstall": "user-", "add fetch update vendor": "project"}),
            "-C -Z --root --config --git --path --version",
            (("--root", "folder"),),
        ),
        "gem": Installer(
            "",
            by_name({"install update": "environment", "uninstall": "environment-"}),
            "-i -v --install-dir",
            (("-i --install-dir", "folder"),),
        ),
        "go": Installer("", by_name({"install": "user", "get mod/download mod/tidy": "project"}), "-C"),
        "rustup pyenv nvm asdf mise sdk opam cabal stack luarocks tlmgr spack playwright": Installer(
            "",
            by_name(
                {"install update toolchain/install component/add target/add": "user", "uninstall": "user-"}
            ),
        ),
        "cpan cpanm": Installer("", {"*": "user"}),
        "spacy": Installer("", {"download": "environment"}),
    }
)
