"""A secret reaches its job, and nothing that is shown or stored."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import psutil
from hypothesis import given
from hypothesis import strategies as st

from jupyter_junglegrid.runner.masking import Masker
from tests.waiting import wait_until

JG = "%%junglegrid"
TOKEN = "hf_s3cr3t/Token+Value"


def assert_nowhere(installation, *cells):
    for path in installation.root.rglob("*"):
        if path.is_file() and path.name != ".env":
            assert TOKEN.encode() not in path.read_bytes(), path
    for process in installation.processes():
        with contextlib.suppress(psutil.Error):
            assert TOKEN not in " ".join(process.cmdline())
    assert not any(TOKEN in str(cell.messages) for cell in cells)


def test_it_is_masked_everywhere_even_in_halves_and_in_later_cells(installation, start_kernel):
    kernel = start_kernel(HF_TOKEN=TOKEN)
    kernel.run("import os, time\ntoken = os.environ['HF_TOKEN']\nheaders = {'auth': token}")
    first = kernel.fail(
        f"{JG} --secret HF_TOKEN\nassert token == os.environ['HF_TOKEN']\n"
        "print(token[:9], end='', flush=True); time.sleep(0.1); print(token[9:])\n"
        "!echo $$HF_TOKEN\ndisplay({'t': token}); kept = token\nraise ValueError(token)"
    )
    assert first.stdout == "***\n***\n" and first.reply["evalue"] == "***"
    assert first.displays == [{"text/plain": "{'t': '***'}"}]
    later = kernel.run(f"{JG}\nprint(kept, 'HF_TOKEN' in os.environ, end=' hf_')")
    assert later.stdout == "*** False hf_"
    nested = kernel.fail(f"{JG} --secret HF_TOKEN\nheaders")
    assert "It holds the secret HF_TOKEN" in nested.stderr
    unnamed = kernel.run(f"{JG} --fresh\nprint(token)")
    assert unnamed.stdout == "***\n"
    assert_nowhere(installation, first, later, nested, unnamed)


def test_an_env_files_tokens_are_secrets_without_being_named(installation):
    text = f'\ufeff# mine\r\nexport HF_TOKEN="{TOKEN}"\r\nEPOCHS=3 # few\r\n'
    (installation.folder / ".env").write_bytes(text.encode())
    script = 'echo "$HF_TOKEN" ${#HF_TOKEN} $EPOCHS'
    assert (
        installation.cli("run", "--env-file", ".env", "--", "sh", "-c", script).stdout
        == "*** 21 3\n"
    )
    assert_nowhere(installation)


def test_a_missing_one_starts_nothing_and_a_pasted_one_is_not_echoed(installation):
    assert (
        "--secret NOPE: no such"
        in installation.cli("run", "--secret", "NOPE", "--", "true", expect=1).stderr
    )
    for pasted, status in ((f"A={TOKEN}", 2), ("hf_abcdefghijklmnopqrstuvwxyz", 1)):
        refusal = installation.cli("run", "--secret", pasted, "--", "true", expect=status).stderr
        assert pasted[-15:] not in refusal
    assert not installation.client.jobs()


def test_after_a_restart_a_waiting_client_sends_it_again_or_the_job_says_so(
    installation, start_kernel
):
    installation.configure(Orchestrator_kernel_grace_s=5)
    client, gate = installation.client, installation.gate()
    ahead = client.submit(f"print('held')\n{gate.wait}", session="s")
    wait_until(ahead.logs)
    kernel = start_kernel(HF_TOKEN=TOKEN)
    cell = kernel.start(f"{JG} --session s --secret HF_TOKEN\n!echo $$HF_TOKEN")
    cell.until(lambda cell: cell.widget.get("job"))
    fields = {"session": "s", "secrets": {"HF_TOKEN": TOKEN}}
    script, unwatched = client.submit("1", **fields), client.job(client.submit("1", **fields).id)
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(script.wait, 120)
        installation.kill_orchestrator()
        gate.open()
        assert cell.finish().stdout == "***\n"
        assert waiting.result().info["status_message"] == "Completed."
    assert "HF_TOKEN is never stored" in unwatched.wait().info["status_message"]
    assert_nowhere(installation, cell)


@given(st.lists(st.sampled_from(["abab", "ab", "c", "abc", "ababc", " ", "\n"])), st.data())
def test_masking_is_the_same_wherever_the_writes_are_cut(words, data):
    text, masker = "".join(words), Masker(["ababc", "bc a"])
    cuts = sorted(data.draw(st.lists(st.integers(0, len(text)))))
    pieces = [text[start:end] for start, end in zip([0, *cuts], [*cuts, len(text)], strict=True)]
    shown = [masker.feed("stdout", piece) for piece in pieces] + [t for _, t in masker.flush()]
    assert "".join(shown) == masker.mask(text)
