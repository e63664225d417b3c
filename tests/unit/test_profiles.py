from pathlib import PurePosixPath

import pytest

from sandbox_kernel.policy.errors import PolicyError
from sandbox_kernel.policy.hosts import HostPattern, parse_host
from sandbox_kernel.policy.profiles import PROFILES, expand_hosts, profile_for_host


@pytest.mark.parametrize(
    ("host", "name"),
    [
        ("GitHub.com.", "github"),
        ("release-assets.githubusercontent.com", "github"),
        ("huggingface.co", "huggingface"),
        ("cas-bridge.xethub.hf.co", "huggingface"),
        ("api.kaggle.com", "kaggle"),
        ("ossci-datasets.s3.amazonaws.com", "pytorch"),
        ("api.wandb.ai", "wandb"),
        ("storage.googleapis.com", None),
        ("s3.amazonaws.com", None),
        ("anyone.hf.space", None),
        ("anyone.github.io", None),
        ("nothf.co", None),
        ("github.com.example", None),
        ("127.0.0.1", None),
        ("not a host", None),
    ],
)
def test_a_host_points_to_at_most_one_tool(host, name):
    assert profile_for_host(host) is (PROFILES[name] if name else None)


def test_hosts_are_canonical_and_shared_ones_are_unclaimed():
    hosts = [host for profile in PROFILES.values() for host in profile.hosts]
    assert [str(parse_host(host)) for host in hosts] == hosts
    assert {profile_for_host(host.replace("*", "a")) for host in hosts if hosts.count(host) > 1} == {None}


def test_no_cache_holds_a_login_or_code():
    private = [path for profile in PROFILES.values() for path in profile.logins]
    private += ["~/.cache/huggingface/modules", "~/.cache/torch/hub/owner_repository_main"]
    for cache in (cache for profile in PROFILES.values() for cache in profile.caches):
        assert cache.startswith("~/")
        assert [path for path in private if PurePosixPath(path).is_relative_to(cache)] == []


def test_profile_names_expand_in_order_without_repeats():
    assert expand_hosts(["a.test:8080", " Kaggle", "wandb", "kaggle.com"]) == [
        HostPattern("a.test", 8080),
        *map(HostPattern, ["kaggle.com", "*.kaggle.com", "storage.googleapis.com", "wandb.ai", "*.wandb.ai"]),
    ]


@pytest.mark.parametrize("entry", ["https://a.test/", "", None, ["github"]])
def test_a_bad_entry_is_a_policy_error(entry):
    with pytest.raises(PolicyError, match="allow_hosts cannot hold"):
        expand_hosts([entry])
