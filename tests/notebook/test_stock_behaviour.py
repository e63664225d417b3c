"""The same cells give the same output, variables and exceptions with and without the extension."""

import pytest

from support.cells import LOAD, ok, shared_kernel, value

RESET = """
x = y = None
_exit_code = 'unset'
get_ipython().system_raise_on_error = False
"""
# If a script is left unread, stock logs a broken pipe in whichever later cell collects the garbage.
NO_STRAY_WARNING = """
import logging
logging.getLogger('asyncio').addFilter(lambda record: 'BrokenPipeError' not in record.getMessage())
"""
RAISE = "get_ipython().system_raise_on_error = True\n"
IS_TERMINAL = "for n in 0 1 2; do [ -t $n ] && echo tty || echo pipe; done"

CELLS = {
    "merged on a terminal": f"!echo out; echo err >&2; {IS_TERMINAL}; stty size",
    "merged in a pipe": f"x = !echo out; echo err >&2; {IS_TERMINAL}",
    "separate pipes": f"%%bash\necho out; echo err >&2; {IS_TERMINAL}",
    "script on stdin": "%%bash\nread line\nthe next line\necho $line",
    "the user's shell": "!echo $$0\nx = !echo ${{BASH_VERSION:+bash}}",
    "exit code": "!exit 3",
    "killed": "line = 'kill -TERM $$'\n!{line}",
    "child killed": "!exit 137",
    "missing program": "!no_such_tool",
    "denial that is only words": "!echo 'Permission denied' >&2; exit 1",
    "raising": RAISE + "word = 'exit'\n!{word} 4",
    "not raising on success": RAISE + "!true\nx = !echo fine",
    "raising from an assignment": RAISE + "x = !exit 5",
    "failing cell": "%%bash\necho before; exit 7",
    "killed cell": "%%bash\nkill -KILL $$",
    "no raise error": "%%bash --no-raise-error\nexit 7",
    "out and err": "%%bash --out x --err y\necho café; echo err >&2",
    "out of a failing cell": "%%bash --out x\necho kept; echo shown >&2; exit 1",
    "expansion": "n = 6\n!echo {n * 7} $n '$$n' '{{n}}'",
    "locals": "def f(a):\n    b = 2\n    !echo $a {b}\n    c = !echo $a {b}\n    return c\nx = f(1)",
    "locals in magics": "def f(a):\n    %sx echo $a\n    c = %sx echo {a}\n    return c\nx = f('local')",
    "locals in an alias": "%alias say echo\ndef f(a):\n    %say $a\nf('local')",
    "expanded once": "a = '{b}'; b = 'twice'\n!echo {a}\nx = !echo {a}",
    "expanded twice": "a = '{b}'; b = 'twice'\nx = %sx echo {a}",
    "unknown name": 'sub = "build"\n!echo "$NOT_A_NAME/$sub"',
    "first line only": "n = 'python'\nget_ipython().run_cell_magic('bash', '-s $n', 'echo $1 {n} $n.')",
    "arguments": "%%bash -s 'a b' c\nprintf '<%s>' \"$@\"",
    "double bang": "!!printf 'a b\\nc d'",
    "slist": "z = !printf 'a b\\nc d\\n'\nx = (type(z).__name__, z.s, list(z.fields(1)))",
    "sc": "%sc z=echo one\nx = (type(z).__name__, z.l)\n%sc -l y=echo two",
    "sx cell": "%%sx --out x\necho a\necho b",
    "python cell": "%%python3\nimport sys; print(sys.argv, 6 * 7)",
    "script cell": "%%script tr a-z A-Z\nquiet",
    "missing interpreter": "%%script no_such_program\nanything",
    "cell switched off": "%%script false --no-raise-error\nanything",
    "script that is not read": "%%script true\n" + "# filler\n" * 1000,
    "variables": "%env MADE_UP=a b\n!printenv MADE_UP\nx = !printenv MADE_UP",
    "folder": "!mkdir -p sub\n%cd -q sub\n!basename $(pwd)\n%cd -q ..",
    "no shell state lasts": "!export KEPT=1; cd /\n!printenv KEPT; basename $(pwd)",
    "empty": "get_ipython().system('')\nx = get_ipython().getoutput('')",
    "order with print": "print('a')\n!echo b\nprint('c')",
    "redraws": "!printf '1\\r2\\r3\\n'",
    "colour": "!printf '\\033[31mred\\033[0m\\n'",
    "separators": "%%bash\nfor n in $(seq 100); do printf 'file%s\\0' $n; done",
    "another encoding": "%%bash\nfor n in $(seq 100); do printf 'caf\\351 '; done",
    "many lines": "!seq 15000",
    "long line": "%%bash\npython3 -c \"print('z' * 5000)\"",
    "capture": (
        "get_ipython().run_cell_magic('capture', 'z', '!seq 200000')\nx = (len(z.stdout), z.stdout[-20:])"
    ),
    "background streams": (
        "get_ipython().run_cell_magic('bash', '--bg --out o --err e --proc p',"
        " 'echo a; echo b; echo cd; echo e >&2; exit 3')\n"
        "x = [await o.readline(), await o.readuntil(b'\\n'), await o.readexactly(1), await o.read()]\n"
        "y = [await e.read(), await p.wait(), p.returncode, o.at_eof(), p.pid > 0]"
    ),
    "killbgscripts": (
        "get_ipython().run_cell_magic('bash', '--bg --out o --proc p', 'echo up; exec sleep 300')\n"
        "x = [await o.readline(), p.returncode]\n%killbgscripts\ny = await p.wait()"
    ),
}


@pytest.fixture(scope="module")
def kernels():
    with shared_kernel(NO_STRAY_WARNING) as stock, shared_kernel(LOAD) as confined:
        yield stock, confined


def observe(kernel, code):
    ok(kernel, RESET)
    cell = kernel.run(code)
    return {
        "stdout": cell.stdout,
        "stderr": cell.stderr,
        "displays": cell.lasting_displays,
        "error": cell.error and (cell.error["ename"], cell.error["evalue"]),
        "variables": value(kernel, "(x, y)"),
        "exit code": value(kernel, "_exit_code"),
    }


@pytest.mark.parametrize("name", CELLS)
def test_a_cell_behaves_as_in_stock(kernels, name):
    if CELLS[name].startswith(RAISE) and not value(
        kernels[0], "get_ipython().has_trait('system_raise_on_error')"
    ):
        # This IPython has no such setting, so stock must be compared without it.
        code = CELLS[name].removeprefix(RAISE)
    else:
        code = CELLS[name]
    expected, found = (observe(kernel, code) for kernel in kernels)
    if expected["exit code"] == "unset":
        # Stock leaves it unset after `x = !cmd`.
        del expected["exit code"], found["exit code"]
    assert found == expected
