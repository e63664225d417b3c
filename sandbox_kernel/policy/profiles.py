"""What well-known tools need, so that one answer can cover all of a tool's hosts and its cache."""

from collections.abc import Iterable
from typing import NamedTuple

from .hosts import HostPattern, canonical_host, parse_host


class Profile(NamedTuple):
    name: str
    hosts: tuple[str, ...]
    caches: tuple[str, ...]
    """Folders of models or data. None holds a login, or code that the tool runs unasked."""
    logins: tuple[str, ...]
    cache_variables: tuple[str, ...]
    """Each names a cache itself. HF_HOME and TORCH_HOME are left out: their folders also hold code."""


# Anyone can rent a bucket here, so a connection to it says nothing about which tool is running.
_GOOGLE_STORAGE = "storage.googleapis.com"

PROFILES: dict[str, Profile] = {
    profile.name: profile
    for profile in (
        Profile(
            name="github",
            hosts=(
                "github.com",
                "www.github.com",
                "api.github.com",
                "codeload.github.com",
                "gist.github.com",
                "lfs.github.com",
                "raw.github.com",
                "*.githubusercontent.com",
                "github-cloud.s3.amazonaws.com",
            ),
            caches=(),
            logins=("~/.config/gh",),
            cache_variables=(),
        ),
        Profile(
            name="huggingface",
            hosts=("huggingface.co", "*.huggingface.co", "hf.co", "*.hf.co"),
            caches=(
                "~/.cache/huggingface/hub",
                "~/.cache/huggingface/xet",
                "~/.cache/huggingface/datasets",
                "~/.cache/huggingface/assets",
            ),
            logins=("~/.cache/huggingface/token", "~/.cache/huggingface/stored_tokens"),
            cache_variables=(
                "HF_HUB_CACHE",
                "HF_XET_CACHE",
                "HF_DATASETS_CACHE",
                "HF_ASSETS_CACHE",
                "HUGGINGFACE_HUB_CACHE",
                "HUGGINGFACE_ASSETS_CACHE",
                "TRANSFORMERS_CACHE",
            ),
        ),
        Profile(
            name="kaggle",
            hosts=("kaggle.com", "*.kaggle.com", _GOOGLE_STORAGE),
            caches=("~/.cache/kagglehub",),
            logins=("~/.kaggle", "~/.config/kaggle"),
            cache_variables=("KAGGLEHUB_CACHE",),
        ),
        Profile(
            name="pytorch",
            hosts=("*.pytorch.org", "ossci-datasets.s3.amazonaws.com"),
            caches=("~/.cache/torch/hub/checkpoints",),
            logins=(),
            cache_variables=(),
        ),
        Profile(
            name="wandb",
            hosts=("wandb.ai", "*.wandb.ai", _GOOGLE_STORAGE),
            caches=("~/.cache/wandb", "~/.local/share/wandb"),
            logins=("~/.netrc",),
            cache_variables=("WANDB_CACHE_DIR", "WANDB_DATA_DIR"),
        ),
    )
}


def profile_for_host(host: str) -> Profile | None:
    """The one tool that a connection to this host points to."""
    name = canonical_host(host)
    if name is None or name == _GOOGLE_STORAGE:
        return None
    for profile in PROFILES.values():
        if any(HostPattern(pattern).matches(name, None) for pattern in profile.hosts):
            return profile
    return None


def expand_hosts(entries: Iterable[str]) -> list[HostPattern]:
    """The patterns that hosts and profile names stand for, in order and without repeats."""
    patterns: list[HostPattern] = []
    for entry in entries:
        profile = PROFILES.get(entry.strip().lower()) if isinstance(entry, str) else None
        patterns.extend(map(parse_host, profile.hosts if profile else (entry,)))
    return list(dict.fromkeys(patterns))
