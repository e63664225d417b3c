"""Kinds of host that the supervisor can be started on, and an approver that keeps what it was asked."""

import functools
import json
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest

from sandbox_kernel.api import client
from sandbox_kernel.drivers import local
from support.tools import need, unavailable
from support.world import SECRET

# name: (backend, the shim's options)
HOSTS = {
    "bubblewrap": ("bubblewrap", {}),
    "landlock": ("landlock", {}),
    "container": ("auto", {"container": True}),
    "old-landlock": ("landlock", {"abi": 2}),
    "old-container": ("auto", {"container": True, "abi": 1}),
    "no-landlock": ("bubblewrap", {"no_landlock": True}),
    "no-listener": ("landlock", {"no_listener": True}),
    "no-listener-bubblewrap": ("bubblewrap", {"no_listener": True}),
    "nothing": ("auto", {"container": True, "no_landlock": True}),
}


@functools.cache
def _bubblewrap_works():
    trial = [need("bwrap"), "--dev-bind", "/", "/", "--unshare-pid", "--proc", "/proc", "true"]
    return subprocess.run(trial, capture_output=True).returncode == 0


def need_bubblewrap():
    if not _bubblewrap_works():
        unavailable("bwrap cannot make namespaces here")
    return need("bwrap")


def shim_argv(host, wrapper=(), **extra):
    """The supervisor's command line, less its last two arguments."""
    backend, options = HOSTS[host]
    if backend == "bubblewrap":
        need_bubblewrap()
    if options.get("container") and not wrapper:
        wrapper = [need_bubblewrap(), "--unshare-user", "--disable-userns", "--dev-bind", "/", "/"]
    shim = str(Path(__file__).with_name("supervisor_shim.py"))
    return [*wrapper, sys.executable, "-P", shim, json.dumps(options | extra)]


def use_host(monkeypatch, host, wrapper=(), **extra):
    """Later sandboxes get a supervisor on this host. Returns the backend to ask for."""
    assert "kept" not in getattr(client.shared(), "members", ()), "the kept supervisor would be used"
    argv = shim_argv(host, wrapper, **extra)
    real = local.supervisor_argv
    monkeypatch.setattr(local, "supervisor_argv", lambda *given: [*argv, *real(*given)[-2:]])
    return HOSTS[host][0]


@contextmanager
def kept_host(host=None):
    """One supervisor for a run of tests, since starting it takes longer than most of them."""
    with pytest.MonkeyPatch.context() as patch:
        backend = use_host(patch, host) if host else "auto"
        # For the guards that look in other processes' variables.
        patch.setenv("JUPYTERHUB_API_TOKEN", SECRET)
        running, _ = client.join("kept", SimpleNamespace(receive=print, lost=lambda: None))
    yield backend
    survived = running.is_running()
    client.leave(running, "kept")
    assert survived, "later tests ran on another host"


class Approver:
    """Gives its answers in turn, and then the last one for ever."""

    def __init__(self, *answers):
        self.answers, self.requests = answers, []

    def __call__(self, request):
        self.requests.append(request)
        return self.answers[min(len(self.requests), len(self.answers)) - 1]

    @property
    def needs(self):
        return [[(need.kind, need.target) for need in request.needs] for request in self.requests]
