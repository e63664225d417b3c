"""Programs that run the command in their arguments."""

from typing import NamedTuple

from ..results import Verdict
from . import by_name
from .programs import PRIVILEGE, SERVICE, USE

PASS = Verdict("observe", "runs the command that follows")


class Wrapper(NamedTuple):
    valued: str = ""
    verdict: Verdict = PASS
    skip: int = 0  # operands that come before the command
    script: str = ""  # options whose value is shell text
    joins: bool = False  # the operands are joined and given to a shell
    writes: str = ""
    folder: str = ""  # options that change the folder
    idle: str = ""  # options with which no command runs


WRAPPERS = by_name(
    {
        "env": Wrapper("-u -C -S -a --unset --chdir --split-string --argv0", folder="-C --chdir"),
        "command": Wrapper(idle="-v -V"),
        "builtin setsid coproc busybox toybox unbuffer chronic caffeinate": Wrapper(),
        "exec": Wrapper("-a"),
        "nohup": Wrapper(verdict=USE._replace(reason="may write nohup.out")),
        "nice": Wrapper("-n --adjustment"),
        "ionice": Wrapper("-c -n --class --classdata", writes="-p -P -u --pid --pgid --uid"),
        "stdbuf": Wrapper("-i -o -e --input --output --error"),
        "timeout": Wrapper("-s -k --signal --kill-after", skip=1),
        "time": Wrapper("-f -o --format --output", writes="-o --output"),
        "taskset chrt": Wrapper(skip=1, writes="-p --pid"),
        "xargs": Wrapper(
            """-a -d -E -I -L -n -P -s -i? -l? -e? --arg-file --delimiter --max-args --max-procs
            --max-chars --process-slot-var""",
            writes="--process-slot-var",
        ),
        "watch": Wrapper("-n -q -d? --interval --equexit", joins=True),
        "eval": Wrapper(joins=True),
        "parallel": Wrapper("-j -n -N -a -I -S -P --jobs --colsep --joblog", USE, joins=True),
        "flock": Wrapper("-w -E -c --timeout --command", USE, skip=1, script="-c --command"),
        "script": Wrapper("-c --command", USE, skip=1, script="-c --command"),
        "strace ltrace": Wrapper("-e -o -p -s -u -E -P", USE, writes="-o"),
        "numactl prlimit fakeroot ccache": Wrapper("-N -m -C", USE),
        "xvfb-run": Wrapper("-s -n -e -f --server-args", USE),
        "mpirun mpiexec srun": Wrapper(
            "-n -np -N -c -p -t -x -H --np --host --hostfile --gres --ntasks --mem --time --partition", USE
        ),
        "npx bunx": Wrapper("-p -c --package --call", USE, script="-c --call"),
        "systemd-run": Wrapper("-p -u -E --property --unit --setenv --uid", SERVICE),
        "sudo": Wrapper(
            "-u -g -h -p -C -D -R -r -t -T -U --user --group --host --prompt --chdir --chroot --role --type",
            PRIVILEGE,
            folder="-D --chdir",
            idle="-l --list",
        ),
        "doas pkexec run0": Wrapper("-u -C --user", PRIVILEGE),
        "su runuser sg": Wrapper(
            "-c -s -g -G -u --command --shell --group --user", PRIVILEGE, skip=1, script="-c --command"
        ),
        "gosu su-exec": Wrapper("", PRIVILEGE, skip=1),
        "chroot": Wrapper(
            "--userspec --groups", PRIVILEGE._replace(reason="changes the root folder"), skip=1
        ),
        "nsenter unshare setpriv": Wrapper(
            "-t --target --reuid --regid", PRIVILEGE._replace(reason="changes namespaces or privileges")
        ),
    }
)

# `TOOL SUBCOMMAND COMMAND...`
RUNNERS = by_name(
    {"uv conda mamba micromamba poetry pdm pipenv pixi rye hatch": "run", "bundle npm pnpm yarn": "exec"}
)
