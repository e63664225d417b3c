"""The process that runs one `grep`. A regular expression cannot be interrupted, but a process can be ended.

It reads its job from stdin and prints a JSON line for each match, then a last one that says how it ended.
"""

import io
import json
import marshal
import re
import signal
import stat
import sys
from collections.abc import Iterator
from contextlib import suppress

from ...backends.system import without_capabilities
from ...backends.wire import unpack_rules
from . import text
from .fence import Denied
from .walking import Glob, Visit, Walk

if sys.platform == "win32":
    from ...backends.windows.system import limit_self
    from ..windows.fence import Fence
else:
    import resource

    from .fence import Fence

    def limit_self(seconds: float, memory: int) -> None:
        # The signal's default action ends this process in mid-match, even if the supervisor has died.
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGALRM])
        signal.setitimer(signal.ITIMER_REAL, seconds)
        with suppress(ValueError):
            resource.setrlimit(resource.RLIMIT_AS, (memory, memory))


_MEMORY = 2**30
_LONGEST_LINE = 2**24
_SHOWN = 400
_MOST_CHARACTERS = 2**22


def _matches(fence: Fence, visit: Visit, pattern: re.Pattern[str]) -> Iterator[tuple[str, int, str]]:
    with suppress(OSError, ValueError, Denied), open(fence.open_in(visit.folder, visit.path), "rb") as file:
        mark, codec = text.sniff(file.read(text.HEAD), None)
        file.seek(len(mark))
        lines, number = io.TextIOWrapper(file, codec, "replace"), 1
        while line := lines.readline(_LONGEST_LINE):
            if found := pattern.search(bare := line.removesuffix("\n")):
                start = max(0, found.start() - _SHOWN // 4) if len(bare) > _SHOWN else 0
                yield fence.shown(visit.path), number, bare[start : start + _SHOWN]
            number += bare != line


def _search(fence: Fence, path: str, pattern: re.Pattern[str], glob: Glob, limit: int, walk: Walk) -> bool:
    room = _MOST_CHARACTERS
    for visit in walk.over(path):
        if stat.S_ISREG(visit.status.st_mode) and glob.matches(visit.names):
            for match in _matches(fence, visit, pattern):
                if (limit := limit - 1) < 0 or (room := room - len(line := json.dumps(match))) < 0:
                    return True
                print(line, flush=True)
    return walk.cut


def main() -> None:
    rules, workspace, path, pattern, glob, flags, limit, seconds = marshal.loads(sys.stdin.buffer.read())
    limit_self(seconds, _MEMORY)
    fence = Fence(unpack_rules(rules), workspace, "/", {})
    ending: dict[str, object]
    try:
        with without_capabilities():
            wanted = re.compile(pattern, flags)
            ending = {"value": _search(fence, path, wanted, Glob(glob), limit, Walk(fence, seconds))}
    except (re.error, RecursionError, OverflowError) as error:
        ending = {"problem": f"The pattern is no regular expression ({error}). Escape what is meant as text."}
    except MemoryError:
        ending = {"value": True}
    except ValueError as error:
        ending = {"problem": str(error)}
    except OSError as error:
        ending = {"problem": error.strerror, "errno": error.errno, "path": path}
    print(json.dumps(ending))
