"""Providers, rented machines and runners in the panel, in a real JupyterLab."""

import contextlib
import re
import subprocess
import sys
import time
from datetime import datetime

import pytest
from playwright.sync_api import expect

from tests.extension.pages import open_panel, press
from tests.harness.renter import Renter
from tests.rigs import cache
from tests.stand_ins.digitalocean import DigitalOcean
from tests.waiting import wait_until

TOKEN = "DIGITALOCEAN_API_TOKEN"


@pytest.fixture(scope="module")
def renter(tmp_path_factory):
    """Its Droplets boot where this machine can do that."""
    with contextlib.ExitStack() as stack:
        host = None
        if not cache.why_unavailable():
            from tests.rigs.droplet import DropletHost  # noqa: PLC0415 - only on Linux

            host = stack.enter_context(DropletHost())
        cloud = stack.enter_context(DigitalOcean(host=host))
        renter = Renter(tmp_path_factory.mktemp("renter"), cloud)
        yield stack.enter_context(contextlib.closing(renter))


@pytest.fixture(scope="module")
def lab(renter):
    with open_panel(renter) as lab:
        press(lab.panel, "Providers")
        yield lab


def save_settings(lab, change):
    press(lab.card("DigitalOcean"), "Configure")
    change(lab.dialog)
    press(lab.dialog, "Save")
    expect(lab.dialog).to_have_count(0)


def choose_offer(lab, label):
    press(lab.panel, "New machine")
    lab.dialog.get_by_label(re.compile(label)).first.check()
    expect(lab.dialog.get_by_role("status")).to_contain_text("At least 5 minutes are billed")


def stop(lab, card):
    press(card, "Stop")
    press(lab.dialog, "Stop")


def start_machine(lab, renter):
    press(lab.panel, "New machine")
    lab.dialog.get_by_label(re.compile("^8 . MI300X")).check()
    expect(lab.dialog.get_by_role("status")).to_contain_text(
        "over the limit of $5.00/h. Raise JUNGLEGRID_MAX_PRICE under Limits"
    )
    lab.dialog.get_by_label(re.compile(r"^1 . MI300X.*\$2\.59/h")).check()
    expect(lab.dialog.get_by_role("status")).to_contain_text("at most $15.54")
    assert not renter.cloud.droplets
    (renter.home / "sleep-risk-was-told").unlink(missing_ok=True)
    press(lab.dialog, "Start")
    expect(lab.dialog).to_contain_text("If it sleeps or goes offline, billing goes on")
    lab.page.keyboard.press("Enter")
    return lab.card(renter.rented[0]["name"])


def test_empty_states_say_what_to_do(lab):
    expect(lab.panel).to_contain_text("No jobs yet. Put %%junglegrid on a cell")
    expect(lab.panel.get_by_role("region", name="Machines")).to_contain_text("Start a machine")
    expect(lab.status).to_have_text("0 machines · $0.00/h")


def test_a_provider_is_set_up_step_by_step_and_its_token_is_never_read(lab, renter):
    card, answers = lab.card("DigitalOcean"), []
    lab.page.on("response", lambda answer: "/settings" in answer.url and answers.append(answer))

    def remove_all(form):
        expect(form.get_by_label(TOKEN)).to_have_value("")
        form.get_by_label("Remove it").check()
        form.get_by_label("DIGITALOCEAN_ENABLE_AMD").uncheck()

    save_settings(lab, remove_all)
    expect(card).to_contain_text("missing token")
    save_settings(lab, lambda form: form.get_by_label(TOKEN).fill("dop_v1_wrong"))
    expect(card).to_contain_text(re.compile("API error.*401.*Paste a token under Configure"))
    save_settings(lab, lambda form: form.get_by_label(TOKEN).fill(f" {renter.cloud.token} "))
    expect(card).to_contain_text(re.compile("disabled.*is accepted.*Tick DIGITALOCEAN_ENABLE_AMD"))

    def mistype_then_correct(form):
        form.get_by_label("DIGITALOCEAN_ENABLE_AMD").check()
        region = form.get_by_label("DIGITALOCEAN_DEFAULT_REGION")
        region.fill("not a region")
        region.press("Enter")
        expect(form.get_by_role("alert")).to_contain_text("DIGITALOCEAN_DEFAULT_REGION:")
        region.fill("")

    save_settings(lab, mistype_then_correct)
    expect(card).to_contain_text(re.compile(r"ready.*1 . MI300X atl1\$2\.59/h"))
    save_settings(lab, lambda form: None)
    assert answers and not any(renter.cloud.token in answer.text() for answer in answers)

    slow_answer = renter.cloud.hold("GET", "/sizes")
    press(lab.panel, "Check again")
    expect(card).to_contain_text("checking…")
    slow_answer.release()
    expect(card).to_contain_text("ready")


def test_a_machine_that_may_still_be_billing_cannot_be_missed(lab, renter):
    card = start_machine(lab, renter)
    expect(card).to_contain_text(re.compile(r"\$0\.22 so far\$2\.59/h.*5 h 5\d min left"))
    expect(lab.status).to_have_text(re.compile(r"^1 machine · \$2\.59/h · \$0\.\d\d today$"))
    wait_until(lambda: "address" in renter.rented[0])
    press(card, "Extend")
    lab.dialog.get_by_label(re.compile(r"1 hour.*\$2\.59 more")).check()
    lab.page.keyboard.press("Enter")
    expect(card).to_contain_text(re.compile(r"6 h 5\d min left"))

    renter.cloud.ignore_deletes(None)
    stop(lab, card)
    expect(card).to_contain_text("has not confirmed")
    assert "billing" not in card.inner_text() + lab.status.inner_text()
    renter.move_clock(60)
    renter.client.submit(command=["true"]).wait()  # Any change brings the new time.
    alarm, droplet = lab.panel.get_by_role("alert"), renter.wait_for_droplet()
    expect(alarm).to_contain_text(f"delete {droplet.body['name']} (id {droplet.id})")
    expect(alarm.get_by_role("link")).to_have_attribute("href", re.compile("digitalocean.com/gpus"))
    expect(lab.status).to_contain_text("may still be billing")
    expect(lab.toast("may still be billing")).to_be_visible()
    renter.cloud.clear_faults()
    renter.cli("down", "--all")
    for gone in (card, lab.panel.get_by_role("alert"), lab.toast("may still be billing")):
        expect(gone).to_have_count(0)
    renter.wait_until_nothing_bills()
    expect(lab.departures).to_have_count(0)


def test_spending_shows_returned_machines_and_warns_near_a_budget(lab, renter):
    (charge,) = renter.http("GET", "spending").json()["charges"]
    spending = lab.panel.get_by_role("region", name="Spending")
    expect(spending).to_contain_text("$0.22 in all")
    press(spending, "Spending")
    expect(spending.get_by_role("list", name="Returned machines")).to_contain_text(
        re.compile(rf"{charge['name']}\$0\.22.*was released on request")
    )
    expect(spending.get_by_role("figure").get_by_label(re.compile(r": \$0\.22"))).to_have_count(1)

    def set_budget(usd):
        press(lab.panel, "Limits and defaults")
        lab.dialog.get_by_label("JUNGLEGRID_TOTAL_BUDGET").fill(usd)
        press(lab.dialog, "Save")

    set_budget("0.25")
    expect(spending).to_contain_text("Total budget$0.22 of $0.25")
    expect(lab.panel.get_by_role("status")).to_contain_text("BUDGET under Limits and defaults")
    for warned in (lab.status, lab.toast("budget")):
        expect(warned).to_contain_text("86% of the total budget")
    set_budget("")
    expect(lab.status).not_to_contain_text("budget")
    press(spending, "Spending")


def test_start_spends_only_what_was_agreed_and_tells_of_a_refusal(lab, renter):
    cloud, ordered = renter.cloud, len(renter.cloud.created)
    choose_offer(lab, "^1 . MI325X")
    slow_answer = cloud.hold("GET", "/sizes")
    press(lab.dialog, "Start")
    slow_answer.wait_until_reached()
    press(lab.dialog, "Cancel")
    with lab.page.expect_response(re.compile("jobs/estimate")):
        slow_answer.release()

    choose_offer(lab, r"^1 . MI325X.*\$3\.80/h")
    cloud.set_price("gpu-mi325x1-256gb", 4.95)
    press(lab.dialog, "Start")
    expect(lab.dialog.get_by_role("alert")).to_contain_text("rose from $3.80 to $4.95")
    expect(lab.dialog.get_by_role("status")).to_contain_text("at most $29.70")
    assert len(cloud.created) == ordered and not renter.rented

    cloud.gpu_limit = 0
    press(lab.dialog, "Start")
    expect(lab.toast("did not start")).to_be_visible()
    expect(lab.departures).to_contain_text(re.compile(r"GPU limit is zero.*It cost \$0\.00"))
    cloud.gpu_limit = None
    press(lab.departures, "Dismiss")
    expect(lab.departures).to_have_count(0)


def test_machines_of_one_size_are_started_up_to_the_limit(lab, renter):
    renter.cloud.stay_new()
    for _ in range(3):
        expect(lab.dialog).to_have_count(0)
        choose_offer(lab, "^1 . MI350X")
        press(lab.dialog, "Start")
    expect(lab.dialog.get_by_role("alert")).to_contain_text("limit of 2 machines is reached")
    press(lab.dialog, "Cancel")
    first, second = renter.rented
    for name in (first["name"], second["name"]):
        expect(lab.card(name)).to_contain_text(f"spotUse it with %%junglegrid -t {name}")
        expect(lab.card(name).get_by_role("button", name="Stop")).to_be_in_viewport(ratio=1)
    assert "is up already" in renter.estimate()["explanation"]

    waiting = lab.card(renter.submit(gpu_type="MI300X").info["machine"])
    expect(waiting).to_contain_text("Stop one, or raise JUNGLEGRID_MAX_MACHINES under Limits")
    press(lab.panel, "Limits and defaults")
    form = lab.dialog
    expect(form).to_contain_text("Machines that are running keep")
    form.get_by_label("JUNGLEGRID_IDLE_TIMEOUT").fill("30")
    expect(form).to_contain_text("That is 30 seconds")
    form.get_by_label("JUNGLEGRID_IDLE_TIMEOUT").fill("10 min")
    form.get_by_label("JUNGLEGRID_MAX_MACHINES").fill("3")
    form.get_by_label("JUNGLEGRID_TARGET").fill("digitalocaen")
    press(form, "Save")
    expect(form.get_by_role("alert")).to_contain_text("Did you mean 'digitalocean'?")
    form.get_by_label("JUNGLEGRID_TARGET").fill("")
    press(form, "Save")
    expect(waiting).to_contain_text("The Droplet is being created")

    spot_id = wait_until(lambda: renter.rented[0].get("provider_id"))
    renter.cloud.activate(spot_id)
    wait_until(lambda: renter.rented[0].get("address"))
    renter.cloud.reclaim(spot_id)
    expect(lab.departures).to_contain_text("reclaimed the spot Droplet. Only spot machines")
    press(lab.departures, "Dismiss")
    renter.cloud.clear_faults()
    for droplet_id in list(renter.cloud.droplets):  # One that is new cannot be deleted.
        renter.cloud.reclaim(droplet_id)
    expect(lab.departures).to_have_text([re.compile("did not start.*could not place it")])
    press(lab.departures, "Dismiss")
    renter.wait_until_nothing_bills()


def test_a_machine_that_never_starts_has_nothing_to_save_and_its_end_is_told(lab, renter):
    renter.cloud.stay_new()
    card = start_machine(lab, renter)
    droplet = renter.wait_for_droplet()
    press(card, "Stop")
    expect(lab.dialog).to_contain_text("It has not started yet, so nothing of yours is on it.")
    press(lab.dialog, "Stop")
    expect(card).to_contain_text("releasing")
    renter.cloud.clear_faults()
    renter.cloud.activate(droplet.id)  # One that is new cannot be deleted.
    renter.wait_until_nothing_bills()

    renter.set(JUNGLEGRID_BOOT_TIMEOUT="0.2s")
    choose_offer(lab, "^1 . MI325X")
    press(lab.dialog, "Start")
    expect(lab.departures).to_contain_text(re.compile("not ready within 200 ms.*It cost"))
    renter.set(JUNGLEGRID_BOOT_TIMEOUT="15m")
    press(lab.departures, "Dismiss")
    renter.wait_until_nothing_bills()


def test_a_droplet_with_our_tags_and_no_record_is_named_until_it_is_gone(lab, renter):
    tags = ["junglegrid", "managed", "junglegrid-owner:other", "junglegrid-machine:mac_1"]
    renter.cloud.add_droplet(tags, name="junglegrid-lost")
    renter.set(DIGITALOCEAN_API_TOKEN=renter.cloud.add_token())  # A new token starts a search.
    warning = lab.panel.get_by_role("status").filter(has_text="has no record")
    expect(warning).to_contain_text("(junglegrid-lost)")
    renter.cloud.reclaim(renter.wait_for_droplet().id)
    renter.http("GET", "machines?search=true")
    expect(warning).to_have_count(0)


@pytest.mark.usefixtures("prepared_rigs")
def test_an_idle_machine_counts_down_and_warns_before_it_stops(lab, renter):
    renter.set(JUNGLEGRID_IDLE_TIMEOUT="100s")
    card = start_machine(lab, renter)
    timer = card.get_by_role("timer")
    expect(timer).to_contain_text("Stops in 1:")
    expect(timer).not_to_have_text(timer.inner_text())
    keep = lab.toast("is idle").get_by_role("button", name="Keep 15 minutes")
    renter.cloud.fail("POST", "/tags", 422)
    first_keep = keep.element_handle()
    first_keep.click()
    expect(lab.dialog).to_contain_text("was not extended")
    lab.page.keyboard.press("Enter")
    first_keep.wait_for_element_state("hidden")  # It slides out while the next warning comes.
    keep.click()
    expect(timer).to_contain_text(re.compile("Stops in 1[56]:"))

    job = renter.submit("import time; time.sleep(600)", session="long")
    expect(card).to_contain_text("1 job")
    left_s = datetime.fromisoformat(renter.rented[0]["ends_at"]).timestamp() - time.time()
    renter.move_clock(left_s - 470)  # Its jobs are stopped six minutes early, to save its sessions.
    expect(lab.toast("with its 1 job")).to_be_visible()
    expect(timer).to_contain_text(re.compile(r"^1:\d\d left"))
    stop(lab, card)
    assert "machine_warm_seconds" not in job.wait().info
    renter.wait_until_nothing_bills()


def test_a_cluster_counts_toward_the_bill_until_it_is_taken_down(lab, renter):
    renter.http("POST", "clusters", json={"name": "big"}).raise_for_status()
    renter.client.submit(command=["true"]).wait()
    expect(lab.status).to_contain_text("$2.64/h")
    press(lab.card("big"), "Take down")
    press(lab.dialog, "Take down")
    expect(lab.card("big")).to_have_count(0)
    assert not renter.http("GET", "clusters").json()["clusters"]


def test_a_runner_joins_by_a_copied_invite_and_is_removed(lab, renter):
    lab.page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    press(lab.card("Hackathon runners"), "Invite")
    lab.dialog.get_by_label("Name").fill("lab1")
    lab.dialog.get_by_label("Our address").fill(f"{lab.server.url}lab/tree/work.ipynb?token=x")
    lab.page.keyboard.press("Enter")
    press(lab.dialog, "Copy as a cell")
    expect(lab.dialog).to_contain_text("Copy as a cell ✓")
    cell = lab.page.evaluate("navigator.clipboard.readText()")
    subprocess.run([sys.executable, "-c", cell], env=renter.env, cwd=renter.folder, check=True)
    expect(lab.dialog.get_by_role("status")).to_contain_text("lab1 has joined")
    press(lab.dialog, "Done")
    renter.submit("open('only.pt', 'w').write('x')", target="lab1", session="own").wait()
    press(lab.card("lab1"), "Remove")
    press(lab.dialog, "Remove")
    expect(lab.dialog).to_contain_text(re.compile("only there: only.pt.*folder icon on its card"))
    press(lab.dialog, "Remove")
    expect(lab.card("lab1")).to_have_count(0)


def test_a_runner_is_added_by_a_pasted_address(lab):
    press(lab.card("Hackathon runners"), "Add by address")
    lab.dialog.get_by_label("Name").fill("hosted")
    address = lab.dialog.get_by_label("Address")
    address.fill(f"{lab.server.url}lab?token=wrong")
    address.press("Enter")
    expect(lab.dialog.get_by_role("alert")).to_contain_text("token")
    address.fill(f" {lab.server.url}lab/tree/work.ipynb?token={lab.server.token} ")
    address.press("Enter")
    expect(lab.card("hosted")).to_contain_text("idle")
