"""A cell resumes from what its notebook's jobs wrote under artifacts/ in other workspaces."""

RESUME = """
import os
step = int(open("artifacts/last.ckpt").read()) if os.path.exists("artifacts/last.ckpt") else 0
open("artifacts/last.ckpt", "w").write(str(step + 1))
step + 1
"""
READ = "\nimport glob\n[open(path).read() for path in glob.glob('artifacts/*[rt].ckpt')]"


def test_a_cell_resumes_wherever_its_notebook_last_wrote(installation, kernel):
    def resume(options):
        return kernel.run(f"%%junglegrid {options}{RESUME}").result

    installation.join("box")
    places = ["--fresh", "--fresh", "", "-t box", "--trust", "-t box", "-t box"]
    assert [resume(options) for options in places] == list("1234567")
    kept = sorted(installation.folder.glob("artifacts/last.local-*"))
    assert [path.read_text() for path in kept] == list("12345")
    for path in kept:
        path.unlink()

    kernel.restart(now=True)
    cell = kernel.run(f"%%junglegrid --fresh{READ}")
    assert cell.result == "[]" and "last.ckpt is not sent, since a borrowed machine" in cell.stderr
    cell = kernel.run(f"%%junglegrid --fresh --trust{READ}")
    assert (cell.result, cell.stderr) == ("['7']", "")
    assert installation.client.job("last").artifacts() == []

    (installation.folder / "artifacts/last.ckpt").write_text("40")
    cell = kernel.run(f"%%junglegrid --fresh{READ}")
    assert cell.result == "[]" and "add --file artifacts/last.ckpt" in cell.stderr
    cell = kernel.run(f"%%junglegrid --fresh --file artifacts/last.ckpt{READ}")
    assert (cell.result, cell.stderr) == ("['40']", "")
    (installation.folder / "artifacts/last.ckpt").unlink()
    assert resume("--fresh") == "1"


def test_a_session_keeps_its_newer_file_and_its_deletion(installation, kernel):
    def run(code):
        return installation.client.submit(code, session="s").wait()

    kernel.run(f"%%junglegrid --fresh{RESUME}")
    assert kernel.run(f"%%junglegrid --session s{READ}").result == "['1']"
    assert installation.client.job("last").artifacts() == []
    run("import os; os.remove('artifacts/last.ckpt')")
    assert kernel.run(f"%%junglegrid --session s{READ}").result == "[]"

    # The notebook's folder gets neither of these.
    kernel.run(f"%%junglegrid --fresh{RESUME}")
    run("open('artifacts/last.ckpt', 'w').write('50'); os.utime('artifacts/last.ckpt', (1, 1))")
    assert kernel.run(f"%%junglegrid --session s{READ}").result == "['50']"
    kernel.run(f"%%junglegrid --fresh{RESUME}")
    path = run("print(os.path.abspath('artifacts/last.ckpt'))").logs().strip()
    with open(path, "w") as file:  # As a program that the session left running does.
        file.write("60")
    assert kernel.run(f"%%junglegrid --session s{READ}").result == "['60']"


def test_trials_and_other_programs_files_are_named_and_not_sent(installation, kernel):
    kernel.run(f"%%junglegrid --fresh{RESUME}")
    installation.cli("run", "--", "sh", "-c", "echo 9 > artifacts/other.ckpt")
    cell = kernel.run(f"%%junglegrid{READ}")
    assert cell.result == "['1']" and "other.ckpt is not sent, since no recent job" in cell.stderr
    assert not kernel.run(f"%%junglegrid{READ}").stderr
    cell = kernel.run(f"%%junglegrid --grid n=[1]{READ}")
    assert "every trial would start from it" in cell.stderr


def test_a_cell_that_names_over_a_thousand_artifacts_is_told_how_to_send_them_all(
    installation, kernel
):
    (folder := installation.folder / "artifacts/frames").mkdir(parents=True)
    for number in range(1001):
        (folder / f"{number}.txt").touch()
    count = "\nimport glob\nlen(glob.glob('artifacts/frames/*.txt'))"
    assert "Only 1,000 of the files" in kernel.run(f"%%junglegrid --fresh{count}").stderr
    assert kernel.run(f"%%junglegrid --fresh --file artifacts{count}").result == "1001"
