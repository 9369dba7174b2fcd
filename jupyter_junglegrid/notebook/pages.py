"""Shows the pages that a machine serves: a link to each port, and frames that lead through one."""

from __future__ import annotations

import html
import re

from .. import wire
from ..client.doors import Doors
from ..errors import JungleGridError

_LOOPBACK_URL = re.compile(r"http://(?:127\.0\.0\.1|localhost|0\.0\.0\.0):([0-9]{1,5})\b")
_FRAME = re.compile(r"<iframe\b", re.IGNORECASE)
_MAX_PORTS = 4
_STYLE = "font:12px var(--jp-ui-font-family,sans-serif);color:var(--jp-ui-font-color2,#666)"


def render_link(message: str, url: str) -> dict[str, str]:
    port = url.rstrip("/").rpartition(":")[2]
    link = f'<a href="{html.escape(url)}" target="_blank" rel="noopener">{html.escape(url)}</a>'
    advice = (
        "If your browser is on another computer than the kernel, first run there: "
        f"ssh -N -L {port}:127.0.0.1:{port} THE-KERNEL'S-COMPUTER"
    )
    text = html.escape(message).replace(html.escape(url), link)
    return {
        "text/plain": message,
        "text/html": (
            f'<div class="junglegrid-port" style="{_STYLE}">{text}'
            f"<details><summary>It does not open?</summary>{html.escape(advice)}</details></div>"
        ),
    }


def lead_frames_home(display: wire.Display, doors: Doors) -> list[str]:
    """Point a display's frames at ports of this computer. Return what went wrong, if anything.

    TensorBoard and Gradio embed their own loopback address, which here would be somebody else's.
    """
    page = display["data"].get("text/html")
    problems: list[str] = []
    if not (isinstance(page, str) and _FRAME.search(page)):
        return problems
    urls: dict[str, str] = {}
    for port in [*dict.fromkeys(_LOOPBACK_URL.findall(page))][:_MAX_PORTS]:
        try:
            urls[port] = doors.offer(int(port))["url"].rstrip("/")
        except JungleGridError as error:
            problems.append(f"The page on the machine's port {port} cannot be shown. {error}")
    display["data"]["text/html"] = _LOOPBACK_URL.sub(lambda at: urls.get(at[1], at[0]), page)
    return problems
