"""Takes secrets out of text that is about to be recorded.

A secret is known by its shape or by what precedes it. Every repeat in the patterns is possessive, bounded or
stopped by its own opening, which keeps the time linear. A match ends with its shell word, and `$NAME` and
`$(command)` are left in view, so the record still shows what ran.

A repeated group is written `(?>(?:...)+)`, since Python before 3.11.5 gets `(?:...)++` wrong.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

MARK = "[redacted]"

_NAME = (
    r"(?:token|secret|pass(?:word|wd|phrase)|credentials?|signature|(?<![a-z])(?:pass|pat|auth|sig)|(?<=_)pwd"
    r"|(?:api|access|secret|private|account|license|master|encryption|signing|subscription)[-_]?key"
    r"|(?-i:_KEY)|(?<=[?&])key)(?:[-_]?(?:[0-9]{1,3}|base|value|prod|dev|test))?"
)
_NAME_HINTS = ("token", "secret", "pass", "key", "credential", "sig", "pat", "auth", "pwd")
_EXPANSION = r"(?:\$[({A-Za-z_]|`)"
_WORD = r"""(?>(?:[^\s"'`;&|<>()\\$]|\\\S|\\ |\$(?!\())+)"""
_VALUE = (
    r"""(?:'((?![\s;|&)])[^'\n]++)'"""
    rf"""|"((?![\s;|&)]|{_EXPANSION})(?>(?:[^"\\\n`$]|\\.|\$(?!\())+))["`$]"""
    r"""|\\"([^\s"\\]++)"""
    rf"""|(?!{_EXPANSION}|=)({_WORD}))"""
)
_SAME_COMMAND = r"\b[^\n;|&]{0,200}?[ \t]"
_BREAKS = r"(?>(?:\s|\\[nr])*)"

_TOKENS = {
    **dict.fromkeys(("ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_"), r"\w{20,}+"),
    **dict.fromkeys(("glpat-", "gldt-", "glrt-", "glptt-", "pypi-", "hvs.", "ya29."), r"[\w.-]{20,}+"),
    **dict.fromkeys(("xoxa-", "xoxb-", "xoxe-", "xoxp-", "xoxr-", "xoxs-", "xapp-"), r"[\w-]{10,}+"),
    **dict.fromkeys(("sk_live_", "sk_test_", "rk_live_", "whsec_", "dckr_pat_", "GOCSPX-"), r"[\w-]{16,}+"),
    **dict.fromkeys(("hf_", "npm_", "gsk_", "r8_", "xai-", "dop_v1_", "shpat_"), r"[A-Za-z0-9]{30,}+"),
    **dict.fromkeys(("AKIA", "ASIA"), r"[A-Z0-9]{16}\b"),
    **dict.fromkeys(("sk-", "AGE-SECRET-KEY-"), r"[\w-]{20,}+"),
    "AIza": r"[\w-]{30,}+",
    "dapi": r"[0-9a-f]{32}",
    "SG.": r"[\w-]{16,}+\.[\w-]{16,}+",
    "eyJ": r"[\w-]{8,}+\.[\w-]{2,}+\.[\w.-]*+",
}


class _Rule(NamedTuple):
    """The last group that matched is the secret. Text that has none of the hints is not searched."""

    hints: tuple[str, ...]
    pattern: str


# These hold between the items of an argv list too.
_OPTIONS = (
    _Rule(_NAME_HINTS, rf"(?i)(?<!\S)--?+(?!no-|ask-)[\w.-]{{0,60}}?{_NAME}(?:=|[ \t]++(?!-)){_VALUE}"),
    _Rule(("set",), rf"(?i)\bset(?:env)?[ \t]++\S{{0,100}}?{_NAME}[ \t]++{_VALUE}"),
    _Rule(
        ("curl", "http"),
        rf"""\b(?:curl|https?(?= )){_SAME_COMMAND}(?:-[a-zA-Z]{{0,6}}[uU]|-a|--(?:proxy-)?user)[ =]?"""
        rf"""["']?[^\s:]{{0,100}}+:(?!//|{_EXPANSION})({_WORD})""",
    ),
    _Rule(("mysql", "mariadb", "7z"), rf"\b(?:mysql[a-z]{{0,8}}|mariadb|7za?){_SAME_COMMAND}-p{_VALUE}"),
    _Rule(
        ("sshpass", "login", "twine", "mongo"),
        rf"\b(?:sshpass|login|twine|mongo[a-z]{{0,8}}){_SAME_COMMAND}-p[ \t]*+{_VALUE}",
    ),
    _Rule(("redis-cli",), rf"\bredis-cli{_SAME_COMMAND}-a[ \t]++{_VALUE}"),
    _Rule(("wandb", "ngrok"), rf"\b(?:wandb login(?: --relogin)?|authtoken)[ \t]++(?!-){_VALUE}"),
)
_RULES = (
    *_OPTIONS,
    _Rule(
        _NAME_HINTS, rf"""(?i){_NAME}(?>=|(?:\\?["']\]?)?[ \t]{{0,8}}(?::(?![/:])|=)[ \t]{{0,8}}){_VALUE}"""
    ),
    _Rule(("login",), rf"\blogin[ \t]++\S{{1,100}}+\s++password[ \t]++{_VALUE}"),
    _Rule(("@",), rf"""://[^\s/:"'\[]*+:(?!{_EXPANSION}|[0-9]++[/?])([^\s/]+|[^\s@]{{1,128}}+)@"""),
    _Rule(("@",), r"://([A-Za-z0-9_-]{20,}+)(?=@|:x-oauth-basic@|:@)"),
    _Rule(
        ("authorization",),
        r"""(?i)authorization\\?["']?[ \t]{0,8}[:=][ \t]{0,8}\\?["']?"""
        rf"(?>[a-z-]{{1,12}}[ ]++(?![-;|&])|)(?!{_EXPANSION})({_WORD})",
    ),
    _Rule(("bearer",), r"(?i)\bbearer[ \t]++([\w.~+/=-]{12,}+)"),
    _Rule(("cookie:",), r"""(?i)cookie:[ ]*+((?>(?:[\w.-]++=[^\s"'`;$]*+(?:;[ ]?(?=[\w.-]++=))?)+))"""),
    _Rule(("hooks",), r"(?:hooks\.slack\.com/services|/api/webhooks)/([\w/-]{20,}+)"),
    _Rule(
        ("private key",),
        rf"-----BEGIN [A-Z ]{{0,20}}PRIVATE KEY(?: BLOCK)?-----{_BREAKS}((?>(?:{_BREAKS}"
        rf"(?:[A-Za-z0-9+/=]{{16,}}+|[A-Za-z-]{{4,12}}: [\w,.-]++"
        rf"|[A-Za-z0-9+/=]++(?={_BREAKS}(?:-----END|=))))+))",
    ),
    *(
        _Rule((prefix.lower(),), rf"(?<![\w-])(?:-[a-z])?({re.escape(prefix)}{rest})")
        for prefix, rest in _TOKENS.items()
    ),
)

# Patterns are compiled when first needed; most never are.
_compiled = cache(re.compile)


@cache
def _any_hint() -> re.Pattern[str]:
    by_initial: dict[str, set[str]] = {}
    for rule in _RULES:
        for hint in rule.hints:
            by_initial.setdefault(hint[0], set()).add(re.escape(hint[1:]))
    # Grouping by first letter lets the engine skip most alternatives at each position.
    return re.compile("|".join(f"{re.escape(key)}(?:{'|'.join(rests)})" for key, rests in by_initial.items()))


def _secrets(text: str, rules: Iterable[_Rule]) -> Iterator[tuple[int, int]]:
    lowered = text.lower()
    if not _any_hint().search(lowered):
        return
    for hints, pattern in rules:
        for hint in hints:
            if hint in lowered:
                yield from (match.span(match.lastindex or 0) for match in _compiled(pattern).finditer(text))
                break


def _blank(text: str, spans: Iterable[tuple[int, int]]) -> str:
    pieces, done = [], 0
    for start, end in sorted(spans):
        if start >= done:
            pieces += [text[done:start], MARK]
        done = max(done, end)
    return "".join(pieces) + text[done:]


def redact(text: str) -> str:
    return _blank(text, _secrets(text, _RULES))


def redact_argv(argv: Sequence[str]) -> list[str]:
    """Also finds a secret that only an earlier item gives away, as in `["--token", "abc"]`."""
    # No shell reads these, so each item is made one plain word of the same length.
    line = " ".join(re.sub(r"""[\s"'`;&|<>()\\$]""", "_", item) for item in argv)
    pending = sorted(_secrets(line, _OPTIONS), reverse=True)
    items, offset = [], 0
    for item in argv:
        spans = list(_secrets(item, _RULES))
        while pending and pending[-1][0] < offset + len(item):
            start, end = pending.pop()
            spans.append((start - offset, end - offset))
        items.append(_blank(item, spans))
        offset += len(item) + 1
    return items


def names_secret(name: str) -> bool:
    """Whether a variable or key of this name holds a secret."""
    return _compiled(rf"(?i)(?:{_NAME}|authorization|cookie)\Z").search(name[-40:]) is not None
