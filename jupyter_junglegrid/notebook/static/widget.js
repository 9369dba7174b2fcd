// The live view of a job. Everything from the machine is set as text, never as HTML.

import { diagnosticsText, dollars, element, gpuRows, phaseItems, progressBar } from "./views.js";

function fold(title, body) {
  return element("details", "fold", element("summary", "", title), body);
}

/** POST to the page's own Jupyter server, and tell whether that worked. */
async function postToServer(path, body) {
  const config = document.getElementById("jupyter-config-data");
  if (!config) return false;
  const { baseUrl, token } = JSON.parse(config.textContent);
  const headers = { "X-XSRFToken": document.cookie.match(/\b_xsrf=([^;]*)/)?.[1] ?? "" };
  if (token) headers.Authorization = `token ${token}`;
  const request = { method: "POST", headers, body: JSON.stringify(body) };
  return fetch(baseUrl + path, request).then(({ ok }) => ok, () => false);
}

/** A message to the kernel would wait behind the very cell that it is meant to stop. */
async function cancel(model, force) {
  const [job, kernel] = [model.get("job").id, model.get("kernel_id")];
  if (job && (await postToServer(`junglegrid/v1/jobs/${job}/cancel`, { force }))) return true;
  return Boolean(kernel) && postToServer(`api/kernels/${kernel}/interrupt`, {});
}

function render({ model, el }) {
  const title = element("div", "title");
  title.setAttribute("role", "status");
  const facts = element("div", "note");
  const button = element("button", "button", "Cancel");
  const progress = element("div", "progress");
  const phases = element("ol", "phases");
  const gpus = element("div", "gpus");
  const [log, diagnostics, tail] = ["log", "diagnostics", "tail"].map((x) => element("pre", x));
  const folds = [fold("Platform log", log), fold("Diagnostics", diagnostics), fold("Log tail", tail)];
  const header = element("div", "header", element("span", "pulse"), title, facts, button);
  el.classList.add("tex2jax_ignore", "mathjax_ignore"); // Two prices would read as a formula.
  const figure = Object.assign(element("img", "figure"), { alt: "The job's latest figure" });
  const parts = [header, progress, phases, gpus, element("div", "folds", ...folds), figure];
  el.append(element("div", "job", ...parts));

  let clockOffset = 0;
  let wasTailOpened = false;
  const drawCost = () => {
    const { id, actual_cost_usd: cost, price_per_hour_usd: price } = model.get("job");
    const hours = Math.max(0, Date.now() + clockOffset - model.get("sent_at") * 1000) / 3.6e6;
    const running = price ? `${dollars(cost + price * hours)} at ${dollars(price)}/h` : dollars(0);
    facts.textContent = id ? `${running} · ${id}` : "";
  };
  const drawPhases = () =>
    phases.replaceChildren(...phaseItems(model.get("job").phases ?? [], Date.now() + clockOffset));
  const drawGpus = () =>
    gpus.replaceChildren(...gpuRows(model.get("readings"), model.get("diagnostics")));
  const drawers = {
    job() {
      const job = model.get("job");
      title.textContent = job.status_message ?? "Starting the orchestrator.";
      progress.replaceChildren(...progressBar(job.progress));
      // A background job has no other output in its cell. Only once, so that it can be folded.
      if (job.background && !wasTailOpened) tail.parentElement.open = wasTailOpened = true;
      drawCost();
      button.textContent = job.phase === "stopping" ? "Kill" : "Cancel";
      drawPhases();
    },
    platform_log() {
      const line = ({ at, message }) => `${new Date(at).toLocaleTimeString()}  ${message}`;
      log.textContent = model.get("platform_log").map(line).join("\n");
    },
    diagnostics() {
      diagnostics.textContent = diagnosticsText(model.get("diagnostics"));
      drawGpus();
    },
    readings: drawGpus,
    figure() {
      if (model.get("figure")) figure.src = model.get("figure");
    },
    tail() {
      tail.textContent = model.get("tail") || "No output yet.";
    },
  };
  // A view made later, as after clear_output, holds an old timestamp; so only a change counts.
  const syncClock = () => (clockOffset = model.get("sent_at") * 1000 - Date.now());
  const listeners = Object.entries({ sent_at: syncClock, ...drawers });
  for (const [name, listener] of listeners) model.on(`change:${name}`, listener);
  for (const draw of Object.values(drawers)) draw();
  const timer = setInterval(() => [drawPhases, drawCost].forEach((draw) => draw()), 200);

  button.addEventListener("click", async () => {
    if (!(await cancel(model, model.get("job").phase === "stopping"))) {
      title.textContent = "This page cannot reach the job. Interrupt the kernel to cancel it.";
    }
  });

  return () => {
    clearInterval(timer);
    for (const [name, listener] of listeners) model.off(`change:${name}`, listener);
  };
}

export default { render };
