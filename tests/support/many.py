"""Commands that note each start, and the killing of the worker that runs one of them."""

import os
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil

from sandbox_kernel import Policy, run_many
from support.tools import eventually


def processes_naming(folder):
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            found += [process] if str(folder) in process.cmdline() else []
    return found


def noting(folder, number, then=""):
    return ["sh", "-c", f'echo {number} >> "$0/starts"; {then or f"echo {number}"}', folder]


def starts(folder):
    return Counter(map(int, (folder / "starts").read_text().split())) if (folder / "starts").exists() else {}


def run_and_kill_a_worker(client, folder, count, victim, **options):
    """The victim hangs the first time that it starts, until its worker is killed."""
    commands = [noting(folder, number) for number in range(count)]
    commands[victim] = noting(folder, victim, f'mkdir "$0/hung" && sleep 1000; echo {victim}')
    workers = set(client.run(os.getpid).values())

    def kill():
        eventually((folder / "hung").exists, timeout=1500)
        (hung,) = eventually(lambda: _hanging(folder))
        (worker,) = (parent for parent in hung.parents() if parent.pid in workers)
        its = worker.children(recursive=True)
        worker.kill()
        return its

    with ThreadPoolExecutor(1) as pool:
        killing = pool.submit(kill)
        results = run_many(commands, client, Policy(paths={folder: "write"}), **options)
    return results, killing.result()


def _hanging(folder):
    with suppress(psutil.Error):
        return [p for p in processes_naming(folder) if any(child.name() == "sleep" for child in p.children())]
