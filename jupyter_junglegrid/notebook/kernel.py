"""The extension that kernel.json names, which makes a kernel into "Python 3 (AMD GPU)"."""

from __future__ import annotations

from IPython.core.interactiveshell import InteractiveShell

from .magics import JungleGridMagics


def load_ipython_extension(shell: InteractiveShell) -> None:
    magics = JungleGridMagics(shell)
    shell.register_magics(magics)
    magics.runner.frontend.every_cell.turn(on=True)
