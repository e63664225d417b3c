"""Programs that only read, and the options with which some of them stop doing so."""

from typing import NamedTuple

from . import by_name, names

# These never show what a file holds, so naming a secret to them is harmless.
NAME_ONLY = names(
    """: [ test true false echo printf ls dir vdir stat du df tree find fd fdfind locate basename
    dirname realpath readlink pwd cd pushd popd dirs which whereis type namei lsattr getfacl seq
    expr yes sleep wait exit return break continue shift export declare typeset local readonly unset
    read mapfile readarray getopts let set tr printenv id groups whoami who w users last logname tty
    uname arch nproc uptime free vmstat iostat mpstat ps pgrep pidof pstree top htop lsof lscpu
    lsblk lsmem lspci lsusb lsmod lsns lsb_release findmnt mountpoint netstat getconf locale cal
    factor clear tput jobs times ulimit umask help dpkg-query"""
)
READERS = NAME_ONLY | names(
    """cat tac head tail wc cut paste join comm cmp diff nl rev fold fmt pr expand unexpand column
    colrm numfmt tsort od hexdump strings base32 base64 basenc cksum sum md5sum sha1sum sha224sum
    sha256sum sha384sum sha512sum b2sum shasum zcat bzcat xzcat zstdcat zipinfo grep egrep fgrep
    zgrep jq more readelf size bc envsubst"""
)


class Guard(NamedTuple):
    valued: str = ""
    writes: str = ""  # options that write a file or change a setting
    runs: str = ""  # options that run another program
    operands: int | None = None  # one more than this is an output file or a new setting
    only: str | None = None  # if given, every other option is a change


GUARDS = by_name(
    {
        "sort": Guard("-k -t -o -S -T --key --output --field-separator", "-o --output", "--compress-program"),
        "uniq": Guard("-f -s -w --skip-fields --skip-chars --check-chars", operands=1),
        "shuf": Guard("-n -i -o --output", "-o --output"),
        "iconv": Guard("-f -t -o --output", "-o --output"),
        "base64": Guard("-w -o --output", "-o --output"),
        "xxd": Guard("-c -g -l", operands=1),
        "tree": Guard("", "-o -R"),
        "file": Guard("-m -f -e -F", "-C --compile"),
        "date": Guard("-d -f -r -s -I? --date --file --reference --set", "-s --set"),
        "hostname": Guard("", "-F --file -b --boot", operands=0),
        "rg": Guard("-e -f -g -t -T -A -B -C -m -r --glob --type", runs="--pre --hostname-bin"),
        "ag": Guard("-G -A -B -C", runs="--pager"),
        "fd fdfind": Guard("-e -t -d -E", runs="-x -X --exec --exec-batch"),
        "less": Guard("", "-o -O --log-file --LOG-FILE", "-k --lesskey-file --lesskey-src --lesskey-content"),
        "yq": Guard("", "-i --inplace --in-place -s --split-exp"),
        "nm objdump": Guard(runs="--plugin"),
        "jobs": Guard(runs="-x"),
        "hash": Guard(runs="-p"),
        "history": Guard(only=""),
        "dmesg": Guard(only="-T -H -k -l -t -x -w -e -L --ctime --level --human --follow --color"),
        "ss": Guard("", "-K --kill -D --diag"),
        "sensors": Guard("", "-s --set"),
        "journalctl": Guard(
            "-u -n -p -o -t -S -U -g",
            """--vacuum-size --vacuum-time --vacuum-files --rotate --flush --sync --setup-keys
            --update-catalog --relinquish-var --smart-relinquish-var --cursor-file""",
        ),
        "nvidia-smi": Guard(
            "-i -d -l -lms -s -c --id --display --loop --format",
            only="""-L -q -x -u -a -m -h -i -d -l -lms --id --display --loop --loop-ms --format
            --query --query-gpu --query-compute-apps --list-gpus --xml-format --version --help""",
        ),
    }
)
GPU_REPORTS = names("topo dmon pmon")

# The first operand is a pattern or a program, unless one of these options gives it.
PATTERN_FIRST = by_name(
    {
        "grep egrep fgrep zgrep rg ag": "-e -f --regexp --file",
        "sed gsed": "-e -f --expression --file",
        "awk gawk mawk nawk": "-e -f --source --file",
        "jq yq": "-f --from-file",
    }
)
VALUED = by_name(
    {
        "grep egrep fgrep zgrep rg ag": """-e -f -A -B -C -m -g -t --regexp --file --include
        --exclude --exclude-dir --glob --context --max-count""",
        "sed gsed": "-e -f -l -i? --expression --file --line-length",
        "awk gawk mawk nawk": "-e -f -F -v --source --file --assign --field-separator",
        "jq yq": "-f --from-file --indent",
        "cp mv ln install": "-t -S -m -o -g --target-directory --suffix --mode --owner --group",
        "rsync": "-e --rsh --exclude --include --filter",
        "tar": "--exclude",
        "zip": "-x",
        "git": "-m -C -c --message --grep",
        "curl": "-o -H -A -X --output --header",
        "wget": "-O -o -P --output-document",
        "truncate": "-s -r --size",
        "shred": "-n -s",
        "openssl": "-out -keyout -subj",
    }
)
