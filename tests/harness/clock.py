"""The orchestrator's configuration is Python, so a test can put its wall clock forward."""

_MOVABLE_CLOCK = """\
import pathlib, time
def shifted(real=time.time, offset=pathlib.Path({path!r})):
    return real() + float(offset.read_text())
time.time = shifted
"""


def install_movable_clock(installation):
    """Return the function that sets how many seconds ahead the clock is."""
    offset = installation.root / "clock-offset"

    def move_clock(seconds):
        draft = offset.with_suffix(".draft")
        draft.write_text(str(seconds))
        draft.replace(offset)

    move_clock(0)
    with (installation.home / "junglegrid_config.py").open("a") as file:
        file.write(_MOVABLE_CLOCK.format(path=str(offset)))
    return move_clock
