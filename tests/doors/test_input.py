"""Questions that a remote cell asks: input(), getpass() and the debuggers."""

import contextlib

from tests.harness.kernel import Kernel


def ask(kernel, code):
    return kernel.start(f"%%junglegrid\n{code}", allow_stdin=True)


def files_with(root, text):
    files = (path for path in root.rglob("*") if path.is_file() and path.suffix != ".pyz")
    return [path for path in files if text.encode() in path.read_bytes()]


def test_an_answer_reaches_the_cell_and_no_disk(far, shared):
    cell = ask(far, "print('before')\nname = input('Name? ')\nprint(len(name))")
    assert cell.prompt() == {"prompt": "Name? ", "password": False}
    cell.until_printed("before")
    far._client.input("Zoë " + "Quill" * 2)
    assert cell.finish().stdout == "before\n14\n"
    # The values that go with a cell's end are in base64, so look at each of its three spellings.
    for text in ("QuillQuill", "UXVpbGxRdWls", "dWlsbFF1aWxs", "aWxsUXVp"):
        assert not files_with(shared.root, text)
    assert far.run("name").result == "'Zoë QuillQuill'"


def test_the_widget_is_up_to_date_while_a_question_holds_the_kernel(far, shared):
    gate = shared.gate("before-the-question")
    cell = ask(far, f"{gate.wait}\nprint('Choose one.'); input()")
    cell.until(lambda cell: cell.widget)
    gate.open()
    cell.prompt()
    cell.until(lambda cell: "Choose one." in cell.widget.get("tail", ""))
    far._client.input("")
    assert cell.finish().reply["status"] == "ok"


def test_a_password_is_masked_from_then_on(far, shared):
    cell = ask(far, "from getpass import getpass\ntoken = getpass('Token: ')\nprint('is', token)")
    assert cell.prompt() == {"prompt": "Token: ", "password": True}
    far._client.input("hf_" + "typed" * 3)
    assert cell.finish().stdout == "is ***\n"
    assert far.run("%%junglegrid\ncopy = token\ntoken").result == "'***'"
    assert not files_with(shared.root, "typed" * 3)


def test_with_nobody_to_answer_the_job_fails_and_says_what_to_do(far):
    plain = far.fail("%%junglegrid\ninput()")
    assert (plain.reply["ename"], "--env" in plain.traceback) == ("StdinNotImplementedError", True)
    password = far.fail("%%junglegrid\nimport getpass\ngetpass.getpass()").traceback
    assert "--secret" in password
    assert "--env" not in password


def test_an_interrupt_or_a_cancel_ends_the_question_and_keeps_the_session(far, shared):
    cell = ask(far, "kept = 1\ninput()")
    cell.prompt()
    far.interrupt()
    assert cell.finish().reply["ename"] == "KeyboardInterrupt"
    cell = ask(far, "kept += 1\ninput()")
    cell.prompt()
    shared.cli("cancel", "last")
    assert cell.finish().reply["ename"] == "KeyboardInterrupt"
    assert ask(far, "kept + int(input())").answer("40").finish().result == "42"
    assert ask(far, "input()").answer("\x04").finish().reply["ename"] == "EOFError"


def test_an_answer_outlasts_the_orchestrator(far, shared):
    cell = ask(far, "input() * 2")
    cell.prompt()
    shared.kill_orchestrator()
    far._client.input("ab")
    assert cell.finish().result == "'abab'"


def test_breakpoint_and_debug_open_the_remote_frame(far):
    code = "def halve(n):\n    inner = n * 21\n    breakpoint()\n    return inner / 0\nhalve(2)"
    cell = ask(far, code).answer("p inner + 1", "c").finish()
    assert ("43\n" in cell.stdout, cell.reply["ename"]) == (True, "ZeroDivisionError")
    cell = far.start("%debug", allow_stdin=True).answer("p inner + 2", "q").finish()
    assert ("halve" in cell.stdout, "44\n" in cell.stdout) == (True, True)
    assert "jupyter_junglegrid" not in cell.stdout

    far.fail("%%junglegrid --fresh\n1 / 0")
    assert "left no frame" in far.run("%debug").stderr


def test_a_segfault_prints_the_python_stack(far):
    code = "import ctypes\ndef read_nothing(): ctypes.string_at(0)\nread_nothing()"
    assert "in read_nothing" in far.fail(f"%%junglegrid --fresh\n{code}").stderr


def test_a_question_whose_kernel_has_died_fails_its_job(installation):
    installation.configure(Orchestrator_prompt_patience_s=3)
    with contextlib.closing(Kernel(installation)) as kernel:
        ask(kernel, "input()").prompt()
    job = installation.client.job("last")
    job.wait(60)
    assert "its notebook was not there" in job.info["status_message"]
