"""A package index on loopback, with tiny wheels in place of frameworks that need a GPU."""

import contextlib
import functools
import threading
import zipfile
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer


def add_wheel(index, name, version, source="", metadata=""):
    module = name.replace("-", "_")
    (index / name).mkdir(parents=True, exist_ok=True)
    info = f"{module}-{version}.dist-info"
    with zipfile.ZipFile(index / name / f"{module}-{version}-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{module}/__init__.py", f"__version__ = {version!r}\n{source}")
        wheel.writestr(
            f"{info}/METADATA",
            f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{metadata}",
        )
        wheel.writestr(
            f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        wheel.writestr(f"{info}/RECORD", "")


def add_torch(index, version, hip):
    add_wheel(index, "torch", version, f"class version: hip = {hip!r}")
    for name in ("torchvision", "torchaudio"):
        add_wheel(index, name, version, metadata="Requires-Dist: torch\n")


@contextlib.contextmanager
def serve_folder(folder):
    """Yield the port. A folder listing is all that pip needs of an index."""
    handler = functools.partial(SimpleHTTPRequestHandler, directory=folder)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.server_port
        server.shutdown()
