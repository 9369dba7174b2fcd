"""A %%junglegrid cell shows what a local cell would."""

import base64
import json

import pytest

from tests.harness.kernel import WIDGET_VIEW
from tests.stand_ins.gpu import LOADS


def remote(notebook, code, options="", **expectation):
    return notebook.run(f"%%junglegrid {options}\n{code}", **expectation)


def test_streams_and_the_last_expression(notebook):
    cell = remote(notebook, "import sys\nprint('out')\nprint('err', file=sys.stderr)\n6 * 7")
    assert (cell.stdout, cell.stderr, cell.result) == ("out\n", "err\n", "42")


def test_the_summary_says_how_where_how_long_and_at_what_cost(notebook, shared):
    summary = remote(notebook, "x = 1").summary
    assert summary.startswith("✓ Completed in ")
    assert summary.endswith(
        f"on local · CPU (no AMD GPU found) · $0.00 · {shared.client.job('last').id}"
    )


def test_a_semicolon_hides_the_result(notebook):
    assert remote(notebook, "6 * 7;").result is None


def test_with_no_auto_variables_stay_in_the_session_and_out_of_the_kernel(notebook):
    notebook.run("%%junglegrid --no-auto\nkept = [1, 2]")
    assert notebook.run("%%junglegrid --no-auto\nkept + [3]").result == "[1, 2, 3]"
    assert notebook.run("'kept' in dir()").result == "False"


def test_prints_and_displays_keep_their_order(notebook):
    cell = remote(notebook, "for i in range(8):\n    print(i)\n    display(-i)")
    shown = [output.get("text") or output["data"]["text/plain"] for output in cell.outputs[1:]]
    assert "".join(shown) == "".join(f"{i}\n{-i}" for i in range(8))


def test_a_rich_result_keeps_every_form(notebook):
    cell = remote(notebook, "from IPython.display import HTML\nHTML('<b>hi</b>')")
    assert cell.outputs[-1]["type"] == "execute_result"
    assert cell.outputs[-1]["data"]["text/html"] == "<b>hi</b>"


def test_a_display_is_updated_in_place(notebook):
    code = "handle = display('a', display_id=True)\nfor i in range(3000): handle.update(i)"
    cell = remote(notebook, code)
    assert cell.displays == [{"text/plain": "2999"}]
    assert len(cell.messages) < 1000


@pytest.mark.parametrize("wait", [True, False])
def test_clear_output_keeps_the_summary(notebook, wait):
    code = (
        f"from IPython.display import clear_output\nprint('old')\nclear_output({wait})\n"
        "print('new')"
    )
    cell = remote(notebook, code)
    assert (cell.stdout, cell.summary[0]) == ("new\n", "✓")


def test_a_waiting_clear_leaves_the_last_frame(notebook):
    code = (
        "from IPython.display import clear_output\nfor i in range(50): print(i); clear_output(True)"
    )
    assert remote(notebook, code).stdout == "49\n"


@pytest.mark.parametrize("preamble", ["", "%matplotlib inline\n"])
def test_matplotlib_draws_inline(notebook, preamble):
    cell = remote(
        notebook, f"{preamble}import matplotlib.pyplot as plt\nplt.plot([1, 2]);", "--fresh"
    )
    assert base64.b64decode(cell.displays[0]["image/png"]).startswith(b"\x89PNG")


def test_json_with_nan_and_bytes_is_displayed(notebook):
    code = "display({'application/json': [float('nan'), 1], 'image/png': b'abc'}, raw=True)"
    assert remote(notebook, code).displays == [{"application/json": [None, 1], "image/png": "YWJj"}]


def test_shell_lines_expand_variables_and_capture(notebook):
    code = (
        "word = 'hi'\n!echo {word} $word; exit 3\nstatus = _exit_code\nlines = !echo a\n"
        "status, lines"
    )
    cell = remote(notebook, code)
    assert (cell.stdout, cell.result) == ("hi hi\n", "(3, ['a'])")


def test_nested_magics(notebook):
    assert remote(notebook, "%%bash\necho $((6 * 7))").stdout == "42\n"
    assert "Wall time" in remote(notebook, "%time sum(range(9))").stdout
    (page,) = remote(notebook, "len?").reply["payload"]
    assert "Return the number of items" in page["data"]["text/plain"]


def test_top_level_await(notebook):
    assert remote(notebook, "import asyncio\nawait asyncio.sleep(0, 'done')").result == "'done'"


def test_output_of_c_code_and_of_children(notebook):
    code = "import ctypes, os\nctypes.CDLL(None).puts(b'from C')\nos.system('echo child >&2');"
    cell = remote(notebook, code)
    assert (cell.stdout, cell.stderr) == ("from C\n", "child\n")


def test_multiprocessing_finds_the_cells_functions(notebook):
    code = """\
import multiprocessing
def square(n):
    display(n)
    return n * n
with multiprocessing.get_context("fork").Pool(2) as pool:
    squares = pool.map(square, range(4))
squares"""
    assert remote(notebook, code).result == "[0, 1, 4, 9]"


@pytest.mark.parametrize("module", ["tqdm", "tqdm.auto", "tqdm.notebook"])
def test_tqdm_draws_a_text_bar_where_no_widget_can_work(notebook, module):
    code = f"from {module} import tqdm\nfor _ in tqdm(range(5)): pass"
    cell = notebook.run(f"%%junglegrid --fresh\n{code}")
    assert "5/5" in cell.stderr
    assert "Warning" not in cell.stderr


def test_nested_bars_share_one_line(notebook):
    bar = "tqdm(range(5), mininterval=0, desc={!r}, leave={})".format
    code = "from tqdm.auto import tqdm\n"
    code += f"for _ in {bar('a', True)}:\n    for _ in {bar('b', False)}: pass"
    cell = notebook.run(f"%%junglegrid --fresh\n{code}")
    assert cell.stderr.count("\n") == 1 and "\x1b[A" not in cell.stderr
    assert cell.stderr.rsplit("\r")[-1].startswith("a: 100%")


def test_invalid_utf_8_is_shown_and_split_characters_are_joined(notebook):
    code = (
        "import os, time\nos.write(1, b'a\\xffb \\xc3'); time.sleep(0.05); "
        "os.write(1, b'\\xa9\\n');"
    )
    assert remote(notebook, code).stdout == "a\\xffb é\n"


def test_an_unflushed_partial_line_arrives_while_the_cell_runs(notebook, shared):
    gate = shared.gate("partial")
    cell = notebook.start(f"%%junglegrid\nprint('loading', end='')\n{gate.wait}")
    cell.until_printed("loading")
    gate.open()
    assert cell.finish().reply["status"] == "ok"


def test_what_a_thread_prints_between_cells_opens_the_next(notebook, shared):
    gate = shared.gate("thread")
    code = (
        f"import threading\ndef late():\n    {gate.wait}\n    print('late')\n"
        "thread = threading.Thread(target=late)\nthread.start()"
    )
    remote(notebook, code)
    gate.open()
    assert remote(notebook, "thread.join()").stdout == "late\n"


def test_a_progress_line_moves_without_flooding(notebook):
    cell = remote(notebook, "for i in range(50000): print(f'\\r{i}', end='', flush=True)")
    assert cell.stdout.rsplit("\r")[-1] == "49999"
    assert "\n" not in cell.stdout
    assert len(cell.stdout) < 20_000


def test_a_flood_is_whole_in_the_log_and_small_in_the_notebook(notebook, shared):
    cell = remote(notebook, "for i in range(200_000): print(f'step {i:06d} loss 0.123456')")
    job = shared.client.job("last")
    assert job.logs() == "".join(f"step {i:06d} loss 0.123456\n" for i in range(200_000))
    assert cell.size_bytes < 1_000_000
    shown = cell.stdout.splitlines()
    assert (shown[0][:11], shown[-1][:11]) == ("step 000000", "step 199999")
    gap = f"… {200_000 - len(shown):,} lines not shown. The whole log: junglegrid logs {job.id}"
    assert cell.displays == [{"text/plain": gap}]


def test_one_huge_line_does_not_hide_the_last(notebook, shared):
    cell = remote(notebook, "print('x' * 30_000_000); print('acc=0.91')")
    assert cell.stdout.endswith("acc=0.91\n")
    assert len(json.dumps(cell.outputs)) < 400_000
    assert len(shared.client.job("last").logs()) == 30_000_010


def test_the_logs_command_keeps_to_the_notebooks_limits_too(notebook):
    remote(notebook, "for i in range(200_000): print(i)")
    cell = notebook.run("%junglegrid logs last")
    assert cell.stdout.endswith("199999\n")
    assert len(cell.stdout) < 400_000


def test_too_many_displays_are_counted_and_the_last_is_shown(notebook):
    cell = remote(notebook, "for i in range(1500): display(i)")
    assert [data["text/plain"] for data in cell.displays] == [*map(str, range(1000)), "1499"]
    assert "499 displays left out" in cell.stderr


def test_a_display_over_the_limit_is_refused_in_words(notebook):
    cell = remote(notebook, "display({'text/plain': 'x' * (33 << 20)}, raw=True); print('on')")
    assert "over the limit of 32 MiB" in cell.stderr
    assert cell.stdout == "on\n"


def test_a_slow_cell_has_a_widget_that_leaves_one_line(notebook, shared):
    gate = shared.gate("widget")
    cell = notebook.start(f"%%junglegrid\nprint('hello')\n{gate.wait}")
    cell.until(lambda cell: cell.widget.get("diagnostics") and cell.widget["tail"] == "hello")
    cell.until(lambda cell: WIDGET_VIEW in cell.outputs[0]["data"])
    assert cell.widget["job"]["phase"] == "running"
    assert "rocm-smi is not installed" in cell.widget["diagnostics"]["telemetry"]["problem"]
    gate.open()
    assert set(cell.finish().outputs[0]["data"]) == {"text/plain", "text/html"}


def test_gpu_readings_stream_into_the_widget(gpu, kernel, installation):
    gate = installation.gate()
    cell = kernel.start(f"%%junglegrid\n{gate.wait}")
    cell.until(lambda cell: len(cell.widget.get("readings", ())) >= 2)
    gate.open()
    first, second = (reading["gpus"][0] for reading in cell.widget["readings"][:2])
    # Which two of the stand-in's loads they are depends on how long the job took to start.
    assert len({first["utilization_percent"], second["utilization_percent"]} & set(LOADS)) == 2
    assert first["vram_total_bytes"] == 205_822_885_888
    assert "ROCm System Management Interface" in cell.widget["diagnostics"]["rocm_smi"]
    assert "AMD Instinct MI300X VF" in cell.finish().summary
    assert "peak GPU use" in cell.summary
