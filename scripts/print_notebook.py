"""Executes a notebook, and prints each code cell with its results as it finishes."""

import sys
import textwrap
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError


def print_cell(cell: nbformat.NotebookNode, **_: object) -> None:
    print("\n" + textwrap.indent(cell.source, "│ ", lambda _: True))
    texts = (
        output.get("text") or output.get("data", {}).get("text/plain", "") + "\n"
        for output in cell.outputs
    )
    for line in "".join(texts).rstrip("\n").split("\n"):
        print(line.rpartition("\r")[2])  # A progress bar's last frame.


def main(path: Path) -> None:
    client = NotebookClient(
        nbformat.read(path, as_version=4),
        resources={"metadata": {"path": path.parent}},
        on_cell_executed=print_cell,
    )
    try:
        client.execute()
    except CellExecutionError as error:
        sys.exit(f"{error.ename}: {error.evalue}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
