"""The manual's links lead somewhere, its commands are real, and what can run here does."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from jupyter_junglegrid.commands.main import build_parser
from jupyter_junglegrid.submit.job_options import add_job_options
from jupyter_junglegrid.submit.magic_line import split_words
from jupyter_junglegrid.submit.parsing import Parser
from tests.release.interface import ALL_NAMES, describe_commands

ROOT = Path(__file__).parents[2]
PAGES = {
    str(p.relative_to(ROOT)): p.read_text()
    for p in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]
}


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", PAGES[page])


def anchors(text):
    titles = re.findall(r"(?m)^#+ (.*)", re.sub(r"(?ms)^```.*?^```", "", text))
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", PAGES[page]):
        target = ((ROOT / page).parent / file) if file else ROOT / page
        assert target.exists(), file
        assert not anchor or anchor in anchors(target.read_text()), f"{file}#{anchor}"


def test_the_index_lists_every_page():
    listed = {f"docs/{page}" for page in re.findall(r"\]\(([^)#]+)", PAGES["docs/index.md"])}
    assert set(PAGES) - listed == {"README.md", "docs/index.md"}


def test_every_command_and_setting_is_described():
    manual = "\n".join(PAGES.values())
    commands = {command.split()[0] for command in describe_commands() if command[:1].isalpha()}
    assert [
        name for name in commands if f"`{name}" not in PAGES["docs/reference/commands.md"]
    ] == []
    options = [option for option in describe_commands()["%%junglegrid"] if option[1] != "-"]
    assert [option for option in options if option not in PAGES["docs/reference/cells.md"]] == [
        "-h"
    ]
    assert [name for name, _ in ALL_NAMES.values() if name not in manual] == []


def test_every_command_line_and_magic_parses():
    cell_parser, count = Parser(prog="cell"), 0
    add_job_options(cell_parser)
    text = "\n".join(b for page in PAGES for kind in ("sh", "python") for b in blocks(page, kind))
    for magic, line in re.findall(r"(?m)^(%{0,2})junglegrid\b(.*)", text):
        words = split_words(line) if magic else shlex.split(line, comments=True)
        (cell_parser if magic == "%%" else build_parser("junglegrid")).parse_args(words)
        count += 1
    assert count > 20


def test_the_python_example_runs(shared):
    (code,) = blocks("docs/reference/commands.md", "python")
    result = subprocess.run(
        [sys.executable, "-c", code], env=shared.env, capture_output=True, text=True, check=True
    )
    assert result.stdout == "completed 42\n\n"


def test_every_page_opens_with_an_example():
    def opens_with_one(text):
        return len(re.split(r"```|!\[", text)[0].split()) < 70

    assert [page for page, text in PAGES.items() if not opens_with_one(text)] == []


def test_the_first_example_tests_the_trained_model(notebook):
    pytest.importorskip("torch")
    notebook.run(
        "import pathlib, torch\npathlib.Path('data').mkdir()\n"
        "pathlib.Path('data/train.csv').write_text('7')\n"
        "def Net(): return torch.nn.Linear(1, 1)\n"
        "def train(model, path): model.bias.data.fill_(float(open(path).read()))\n"
        "def test(model): return model.bias.item()"
    )
    results = [notebook.run(cell).result for cell in blocks("docs/reference/inputs.md", "python")]
    assert results[-1] == "7.0"


def test_the_cells_run(notebook):
    notebook.run("model, data = 2, 3\ndef train(a, b=0, epochs=0): return a + b + epochs")
    for cell in blocks("docs/reference/sweeps.md", "python"):
        # Fewer seeds, since each trial starts a process.
        notebook.run(cell.replace("range(8)", "range(1)"))
    assert notebook.run("job.result()").result == "{'loss': 102}"
    assert notebook.run("sweep.wait().results()[2]['loss']").result == "0.001"


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
def test_the_api_example_runs(shared):
    script = blocks("docs/reference/api.md", "sh")[0]
    script = script.replace("http://localhost:8888/junglegrid", shared.address.url)
    subprocess.run(["sh", "-ec", script], env=shared.env, capture_output=True, check=True)
    assert shared.client.job("last").wait().logs() == "hello\n"
