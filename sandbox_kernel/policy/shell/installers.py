"""Reads what a package installer will change."""

from .options import Arguments
from .results import Install, Verdict
from .tables.programs import USE
from .tables.subcommands import INSTALLERS
from .words import GAP


def verb_keys(arguments: Arguments) -> list[str]:
    """The keys under which a table may list this subcommand, the most exact first."""
    verbs = [text for text in arguments.texts[:3] if not text.startswith("+")]  # as in `cargo +nightly`
    if len(verbs) < 2:
        return [*verbs, "*"] if verbs else ["."]
    return [f"{verbs[0]}/{verbs[1]}", verbs[0], f"*/{verbs[1]}", "*/*", "*"]


def judge_installer(program: str, executable: str, arguments: Arguments) -> Verdict:
    installer = INSTALLERS[program]
    scope = next((installer.verbs[key] for key in verb_keys(arguments) if key in installer.verbs), "")
    if not scope or arguments.has("-h --help"):
        if arguments.operands and not arguments.operands[0].static:
            return Verdict("unknown", "has a subcommand that cannot be read in advance")
        return USE
    removes = scope.endswith("-")
    scope = scope.rstrip("-")
    if arguments.has("--user --user-install"):
        scope = "user"
    elif arguments.has("-g --global --system") or "global" in [
        w.text for w in arguments.values("--location")
    ]:
        scope = "global"
    location = kind = ""
    for options, options_kind in installer.locations:
        if values := arguments.values(options):
            value = values[-1].value.replace(f"{GAP}HOME{GAP}", "~").replace(f"{GAP}PWD{GAP}", ".")
            if GAP not in value:
                location, kind = value, options_kind
            break
    network = not (removes or arguments.has("--no-index --offline"))
    install = Install(installer.tool or program, executable, location, kind, scope, network)
    reason = "removes packages" if removes else "installs packages"
    return Verdict("package-install", reason, "installer", install=install)
