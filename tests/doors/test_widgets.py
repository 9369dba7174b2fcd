"""A session's widgets, driven by the messages that a browser sends."""

import json

from tests.doors.test_input import files_with
from tests.harness.kernel import WIDGET_VIEW
from tests.waiting import wait_until

ANYWIDGET = """
import anywidget, traitlets
class Counter(anywidget.AnyWidget):
    _esm = "export default { render() {} }"
    count = traitlets.Int(3).tag(sync=True)
counter = Counter()
counter.on_msg(lambda _, content, buffers: counter.send([content, len(buffers[0])], [b"back"]))
counter
"""


def show(kernel, code, options=""):
    return kernel.run(f"%%junglegrid {options}\nimport ipywidgets as w\n{code}")


def views(cell):
    shown = [output["data"] for output in cell.outputs if "data" in output]
    return [data[WIDGET_VIEW]["model_id"] for data in shown[1:] if WIDGET_VIEW in data]


def text_of(kernel, output):
    return "".join(each.get("text", "") for each in kernel.models[output]["outputs"])


def test_keeping_the_line_alive_draws_none_of_the_notebooks_random_numbers(far):
    show(far, "w.IntSlider()")
    code = """
import gc, random
from websockets.sync.client import ClientConnection
random.seed(1)
lines = [each for each in gc.get_objects() if issubclass(type(each), ClientConnection)]
pongs = [line.ping().wait(30) for line in lines if line.state.name == "OPEN"]
set(pongs), round(random.random(), 4)
"""
    assert far.run(code).result == "({True}, 0.1344)"


def test_a_slider_works_both_ways_and_between_cells(far):
    code = """
seen, last = [], None
def note(change):
    global last
    last = change["new"]
    seen.append(last)
    print("moved to", last)
slider = w.IntSlider(2, description="both ways")
slider.observe(note, "value")
w.VBox([slider])
"""
    (box,) = views(show(far, code))
    slider = far.model(description="both ways")
    assert far.models[box]["children"] == [f"IPY_MODEL_{slider}"]
    assert far.move(slider, value=7).stdout == "moved to 7\n"
    assert far.run("seen, last").result == "([7], 7)"
    far.move(slider, value=8)
    assert far.run("%%junglegrid\nslider.value, seen, last").result == "(8, [7, 8], 8)"
    far.run("%%junglegrid\nslider.value = 30")
    far.until(lambda: far.models[slider]["value"] == 30)
    far.run("%%junglegrid\nslider.close()")
    far.until(lambda: slider not in far.models)


def test_the_notebook_reads_all_that_each_callback_leaves(far):
    code = """
total, rows, kept = 0.5, [], None
def add_up(change):
    global total, rows, kept
    # Python gives each new object the place of the one that it has just freed.
    total = rows = None
    total, rows = change["new"] / 2, [change["new"]]
    kept = kept or []
    kept.append(change["new"])
adder = w.IntSlider(description="adds up")
adder.observe(add_up, "value")
adder
"""
    show(far, code)
    for value in range(1, 5):
        far.move(far.model(description="adds up"), value=value)
        expected = value / 2, [value], list(range(1, value + 1))
        assert far.run("total, rows, kept").result == repr(expected)


def test_interact_draws_into_its_output_and_shows_its_errors_there(far):
    code = """
@w.interact(n=(0, 9))
def divide(n=3):
    print("about to")
    return 12 // n
"""
    cell = show(far, code)
    output, slider = far.model(_model_name="OutputModel"), far.model(description="n")
    assert (cell.stdout, text_of(far, output)) == ("", "about to\n")
    far.move(slider, value=2)
    _, result = far.models[output]["outputs"]
    assert result["data"]["text/plain"] == "6"
    far.move(slider, value=0)
    assert far.models[output]["outputs"][-1]["ename"] == "ZeroDivisionError"
    assert far.run("%%junglegrid\nprint('outside')").stdout == "outside\n"


def test_buffers_travel_both_ways_and_survive_a_reload(far):
    code = """
image, upload = w.Image(value=bytes(range(256)) * 40_000, format="png"), w.FileUpload()
upload.observe(lambda change: setattr(image, "value", change["new"][0].content), "value")
w.HBox([image, upload])
"""
    show(far, code)
    image = far.model(_model_name="ImageModel")
    assert far.models[image]["value"] == bytes(range(256)) * 40_000
    file = {"name": "a.png", "type": "image/png", "size": 3, "last_modified": 0}
    far.tell_widget(
        far.model(_model_name="FileUploadModel"),
        [b"\0\xff\n"],
        method="update",
        state={"value": [file]},
        buffer_paths=[["value", 0, "content"]],
    ).until(lambda cell: cell.is_done)
    assert far.models[image]["value"] == b"\0\xff\n"

    # What ipywidgets answers the page with, after a reload.
    asking = "import ipywidgets, json\nprint(json.dumps(ipywidgets.Widget.get_manager_state()))"
    stored = json.loads(far.run(asking).stdout)["state"][image]
    assert (stored["model_name"], stored["buffers"][0]["data"]) == ("ImageModel", "AP8K")


def test_what_is_typed_reaches_no_disk_and_a_password_is_masked(far, shared):
    show(far, "box = w.Password(description='login')\nbox")
    far.move(far.model(description="login"), value="open" + "sesame" * 2)
    assert far.run("%%junglegrid\nheld = box.value\nlen(held), held").result == "(16, '***')"
    assert not files_with(shared.root, "sesame" * 2)

    # A mask in the field would be what the next key is added to.
    typing = far.move(far.model(description="login"), value="open" + "sesame" * 2 + "!")
    assert "***" not in str([message["content"] for message in typing.messages])


def test_a_password_stays_secret_after_its_form_has_let_go_of_it(far, shared):
    code = """
field, button, tokens = w.Password(description="token"), w.Button(description="log in"), []
def log_in(_):
    tokens.append(field.value)
    if len(tokens) == 2:
        field.value = ""
    if len(tokens) == 3:
        field.close()
button.on_click(log_in)
w.VBox([field, button])
"""
    show(far, code, "--session form")
    field, button = far.model(description="token"), far.model(description="log in")
    for word in ("pasted", "cleared", "closed"):
        far.move(field, value=word[:4])
        far.move(field, value=word * 2)
        click = far.tell_widget(button, method="custom", content={"event": "click"})
        click.until(lambda cell: cell.is_done)
    assert "tokens (it holds a secret" in shared.cli("save", "--session", "form").stderr
    cell = far.run("%%junglegrid --session form\nprint(*tokens, 'pasta')")
    assert cell.stdout == "*** *** *** pasta\n"
    assert not files_with(shared.root, "cleared" * 2)


def test_a_borrowed_machines_javascript_needs_trust(far):
    cell = far.run(f"%%junglegrid\n{ANYWIDGET}")
    assert (views(cell), "only with --trust" in cell.stderr) == ([], True)
    assert not [state for state in far.models.values() if "count" in state]

    (counter,) = views(far.run("%%junglegrid --trust\ncounter"))
    asked = far.tell_widget(counter, [b"12345"], method="custom", content="hello")
    (answer,) = [m for m in asked.until(lambda c: c.is_done).messages if m["buffers"]]
    assert (answer["content"]["data"]["content"], answer["buffers"]) == (["hello", 5], [b"back"])


def test_nested_bars_share_one_display_and_leave_text_for_the_log(far, shared):
    code = """
from tqdm.auto import tqdm
for _ in tqdm(range(30), desc="epochs"):
    for _ in tqdm(range(1000), leave=False):
        pass
"""
    cell = far.run(f"%%junglegrid\n{code}")
    (box,) = views(cell)
    assert (cell.stdout, cell.stderr, len(far.models[box]["children"])) == ("", "", 1)
    assert far.model(value="epochs: 100%")
    assert "30/30" in shared.cli("logs", "last").stdout


def test_widgets_catch_up_after_a_cut_and_say_when_their_session_has_gone(far, shared):
    code = (
        "echo = w.Text(description='cut')\necho.observe(lambda c: print(c['new']), 'value')\necho"
    )
    show(far, code, "--session brief")
    text = far.model(description="cut")
    shared.kill_orchestrator()
    far.run("%%junglegrid --session brief\necho.description = 'back'")
    far.until(lambda: far.models[text]["description"] == "back")
    assert far.move(text, value="again").stdout == "again\n"
    far.run("%junglegrid reset --session brief")
    wait_until(lambda: "session has ended" in far.move(text, value="late").stderr)


def test_a_callback_can_be_interrupted(far):
    code = """
import time
button = w.Button(description="slow")
button.on_click(lambda _: (print("begun"), time.sleep(600)))
button
"""
    show(far, code)
    click = far.tell_widget(
        far.model(description="slow"), method="custom", content={"event": "click"}
    )
    click.until_printed("begun")
    far.interrupt()
    assert "KeyboardInterrupt" in click.until(lambda cell: cell.is_done).stderr
    assert far.run("%%junglegrid\nbutton.description").result == "'slow'"


def test_where_no_widget_can_work_the_cell_says_so_and_loses_no_text(far):
    cell = show(far, "out = w.Output()\ndisplay(out)\nwith out: print('inside')", "--fresh")
    assert (views(cell), cell.stdout) == ([], "inside\n")
    assert cell.displays == [{"text/plain": "Output()"}]
    assert "A widget is shown as text" in cell.stderr
