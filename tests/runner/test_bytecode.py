"""The zipapp compiles itself once, and is never misled by what it kept."""

import subprocess
import zipfile

import pytest

from jupyter_junglegrid.providers.zipapp import build_zipapp
from tests.harness.pythons import find_python


@pytest.mark.parametrize("which", ["oldest", "newest"])
def test_bytecode_is_reused_unless_it_is_damaged_or_another_builds(tmp_path, which):
    zipapp, home = tmp_path / "runner.pyz", tmp_path / "home"
    zipapp.write_bytes(build_zipapp())

    def stop():
        return subprocess.check_output([find_python(which), zipapp, "stop", home], text=True)

    def written_at():
        return {path: path.stat().st_mtime_ns for path in home.glob("bytecode/*")}

    assert (stop(), home.exists()) == ("\n", False)
    home.mkdir()
    stop()
    first = written_at()
    stop()
    assert first and written_at() == first

    for path in first:  # As a full disk leaves them.
        path.write_bytes(path.read_bytes()[:100])
    assert stop() == "\n"
    assert all(path.stat().st_size > 100 for path in first)

    with zipfile.ZipFile(zipapp) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    files["junglegrid_runner/service.py"] += b"\ndef stop(home): return 'rebuilt'\n"
    with zipfile.ZipFile(zipapp, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    assert stop() == "rebuilt\n"
