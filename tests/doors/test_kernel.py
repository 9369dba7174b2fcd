"""The kernel "Python 3 (AMD GPU)", `use --all`, and Tab."""

import contextlib
import os
import subprocess
import sys

import nbformat
import pytest

from tests.harness.kernel import Kernel
from tests.waiting import wait_until

WHERE = "import os; print('JUNGLEGRID_JOB_ID' in os.environ)"
CONFORMANCE = """
import jupyter_kernel_test

class Tests(jupyter_kernel_test.KernelTests):
    kernel_name, language_name, file_extension = "junglegrid", "python", ".py"
    code_hello_world = "print('hello, world')"
    code_stderr = "import sys; print('test', file=sys.stderr)"
    completion_samples = [{"text": "zi", "matches": {"zip"}}]
    complete_code_samples = ["1", "def f(x):\\n  return x*2\\n\\n\\n"]
    incomplete_code_samples = ["print('''hello", "def f(x):\\n  x*2"]
    invalid_code_samples = ["import = 7q"]
    code_generate_error = "raise ValueError"
    code_execute_result = [{"code": "1+2+3", "result": "6"}]
    code_display_data = [
        {"code": "from IPython.display import HTML; display(HTML('<b>a</b>'))", "mime": "text/html"}
    ]
    code_history_pattern = "*1?2*"
    supported_history_operations = ("tail", "search")
    code_page_something = "zip?"
    code_inspect_sample = "zip"
    code_clear_output = "from IPython.display import clear_output; clear_output()"
"""


@pytest.fixture(scope="module")
def launched(far, shared):
    with contextlib.closing(
        Kernel(shared, {"JUNGLEGRID_TARGET": "far"}, name="junglegrid")
    ) as kernel:
        yield kernel


def run_python(installation, *arguments):
    argv = [sys.executable, "-m", *arguments]
    options = {"env": installation.env, "cwd": installation.folder, "check": False}
    result = subprocess.run(argv, capture_output=True, text=True, **options)  # noqa: PLW1510
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def test_it_passes_jupyters_own_tests_of_a_kernel(shared):
    (shared.folder / "conformance.py").write_text(CONFORMANCE)
    # The case for ranges of history fails in plain ipykernel too, which calls this session 0.
    assert "OK (skipped=1)" in run_python(shared, "unittest", "conformance.Tests").stderr


def test_somebody_elses_notebook_runs_under_nbclient_with_its_own_outputs(shared):
    sources = ["# Nothing", "x = 20", "%%local\nx += 1", f"{WHERE}\nx * 2", "%%bash\necho shell"]
    cells = [nbformat.v4.new_code_cell(source) for source in sources]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), path := shared.folder / "theirs.ipynb")
    run_python(shared, "jupyter", "execute", "--kernel_name=junglegrid", "--inplace", path)
    outputs = [cell.outputs for cell in nbformat.read(path, 4).cells]
    assert [[o.get("text") or o.data["text/plain"] for o in each] for each in outputs] == [
        *([], [], []),
        ["True\n", "42"],
        ["shell\n"],
    ]


def test_cells_go_and_our_own_lines_and_silent_requests_stay(launched, shared):
    assert launched.run(WHERE).stdout == "True\n"
    assert launched.run(f"%%local\n{WHERE}").stdout == "False\n"
    assert launched.run(f"%%local\n%%time\n{WHERE}").stdout.startswith("False\n")
    mixed = launched.run(
        f"%load_ext jupyter_junglegrid\n{WHERE}\n%junglegrid jobs --limit 1"
    ).stdout
    assert mixed.index("True\n") < mixed.index("completed")
    assert not launched.run("%env ONLY=there").stderr
    assert "line 2" in launched.fail("x = 1\nx / 0").traceback

    launched.run("answer = [42]")
    before = shared.client.job("last").id
    silent = launched.start("", silent=True, user_expressions={"it": "answer[0]"}).finish()
    assert silent.reply["user_expressions"]["it"]["data"]["text/plain"] == "42"
    assert launched.start(WHERE, store_history=False).finish().stdout == "False\n"
    assert shared.client.job("last").id == before


def test_use_all_does_the_same_in_an_ordinary_kernel(far):
    assert "--target far" in far.run("%junglegrid use --all").stdout
    assert far.run(WHERE).stdout == "True\n"
    assert "--target far --timeout" in far.run("%junglegrid use --add --timeout 1h").stdout
    far.run("%junglegrid use --no-all -t far")
    assert far.run(WHERE).stdout == "False\n"


def test_tab_and_shift_tab_know_the_sessions_objects(far, launched):
    code = """
import pandas
table = pandas.DataFrame({"colour": [1], "cost": [2], "size": [3]})
def only_there(rate=0.5):
    "Known on the machine alone."
"""
    far.run(f"%%junglegrid{code}")
    launched.run(code)
    far.run("only_here = 1")

    # A key press gives up after a moment, which a busy computer may need more than once.
    def comes_to(kernel, text, *expected):
        def complete():
            answer = kernel.complete(text)
            return {text[: answer["cursor_start"]] + match for match in answer["matches"]}

        wait_until(lambda: complete() == {text + rest for rest in expected})

    def explains(kernel, text):
        wait_until(lambda: "alone" in kernel.inspect(text)["data"].get("text/plain", ""))

    for kernel, start in ((far, "%%junglegrid\nx = 1\n"), (launched, ""), (far, "")):
        comes_to(kernel, f'{start}table["co', "lour", "st")
        explains(kernel, f"{start}only_there(")
    comes_to(far, "%%junglegrid\nonly_", "here", "there")


def test_tab_waits_for_no_busy_session_and_starts_nothing(far, kernel, installation):
    far.run("%%junglegrid -b slow\nimport time\nlate_name = 1\ntime.sleep(600)")
    assert far.complete("%%junglegrid\nprin")["matches"] == ["print"]
    far.run("slow.cancel()")
    assert kernel.complete("%%junglegrid --session none\nprin")["matches"] == ["print"]
    assert not os.path.exists(installation.home / "orchestrator.json")
