// The live view of a job. Everything from the machine is set as text, never as HTML.

const GIB = 2 ** 30;
const CHART_SECONDS = 120;
const SVG = "http://www.w3.org/2000/svg";

/** What each chart plots, the top of its scale, and how it prints the latest reading. */
const METRICS = [
  {
    label: "GPU use",
    value: (gpu) => gpu.utilization_percent,
    ceiling: () => 100,
    format: (value) => `${Math.round(value)}%`,
  },
  {
    label: "VRAM",
    value: (gpu) => gpu.vram_used_bytes ?? gpu.vram_percent,
    ceiling: (gpu) => (gpu.vram_used_bytes == null ? 100 : gpu.vram_total_bytes),
    format: (value, gpu) => {
      if (gpu.vram_used_bytes == null) return `${Math.round(value)}%`;
      const total = gpu.vram_total_bytes ? ` / ${gibibytes(gpu.vram_total_bytes)}` : "";
      return `${gibibytes(value)}${total} GiB`;
    },
  },
  {
    label: "Power",
    value: (gpu) => gpu.power_w,
    ceiling: (gpu) => gpu.power_cap_w,
    format: (value) => `${Math.round(value)} W`,
  },
  {
    label: "Temperature",
    value: (gpu) => gpu.temperature_c,
    ceiling: () => 110,
    format: (value) => `${Math.round(value)} °C`,
  },
];

function gibibytes(bytes) {
  return (bytes / GIB).toFixed(bytes < 100 * GIB ? 1 : 0);
}

function duration(seconds) {
  if (seconds < 10) return `${Math.max(0, seconds).toFixed(1)} s`;
  const whole = Math.floor(seconds);
  if (whole < 60) return `${whole} s`;
  if (whole < 3600) return `${Math.floor(whole / 60)} min ${whole % 60} s`;
  return `${Math.floor(whole / 3600)} h ${Math.floor((whole % 3600) / 60)} min`;
}

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = `junglegrid-${className}`;
  node.append(...children);
  return node;
}

function fold(title, body) {
  return element("details", "fold", element("summary", "", title), body);
}

/** Draw one metric of one GPU. A missing reading leaves a gap rather than a false zero. */
function chart(metric, readings, index) {
  const latest = readings.at(-1);
  const gpu = latest.gpus[index];
  const points = readings.map(({ time, gpus }) => [time, gpus[index] && metric.value(gpus[index])]);
  const ceiling = Math.max(metric.ceiling(gpu) ?? 0, ...points.map(([, value]) => value ?? 0), 1);
  const span = Math.min(CHART_SECONDS, Math.max(10, latest.time - readings[0].time));

  const runs = [[]];
  for (const [time, value] of points) {
    if (value == null) runs.push([]);
    else runs.at(-1).push([100 - (100 * (latest.time - time)) / span, 31 - (30 * value) / ceiling]);
  }
  const svg = document.createElementNS(SVG, "svg");
  svg.setAttribute("viewBox", "0 0 100 32");
  svg.setAttribute("preserveAspectRatio", "none");
  svg.setAttribute("aria-hidden", "true");
  for (const run of runs.filter((run) => run.length)) {
    const area = [[run[0][0], 32], ...run, [run.at(-1)[0], 32]];
    for (const [tag, corners] of [["polygon", area], ["polyline", run]]) {
      svg.appendChild(document.createElementNS(SVG, tag)).setAttribute("points", corners.join(" "));
    }
  }
  const value = metric.value(gpu);
  const reading = element("b", "", value == null ? "n/a" : metric.format(value, gpu));
  const caption = element("figcaption", "", element("span", "", metric.label), reading);
  return element("figure", "chart", caption, svg);
}

function gpuRows(readings, diagnostics) {
  if (!readings.length) {
    const problem = diagnostics.telemetry?.problem;
    return problem ? [element("div", "note", `GPU readings unavailable: ${problem}.`)] : [];
  }
  const { gpus } = readings.at(-1);
  return gpus.map((gpu, index) => {
    const charts = element("div", "charts", ...METRICS.map((m) => chart(m, readings, index)));
    const title = element("div", "note", `GPU ${index} · ${gpu.name ?? "AMD GPU"}`);
    return element("div", "gpu", ...(gpus.length > 1 ? [title] : []), charts);
  });
}

function diagnosticsText(report) {
  if (!report.python) return "The job has not reached a machine yet.";
  return [
    `Machine   ${report.hostname}, ${report.system}`,
    `Link      ${report.link.kind}, ${report.link.round_trip_ms} ms round trip`,
    `ROCm      ${report.rocm_version ?? "not found"}`,
    `Readings  ${report.telemetry.source ?? "unavailable"}`,
    `Python    ${report.python.version} at ${report.python.executable}`,
    `Docker    ${report.docker.version ?? `unavailable: ${report.docker.problem}`}`,
    `Disk      ${gibibytes(report.disk.free_bytes)} GiB free`,
    "",
    report.rocm_smi,
  ].join("\n");
}

function phaseItems(phases, now) {
  return phases.map(({ phase, started_at: start }, index) => {
    const end = phases[index + 1] ? Date.parse(phases[index + 1].started_at) : now;
    const elapsed = element("span", "elapsed", duration((end - Date.parse(start)) / 1000));
    return element("li", "", `${phase} `, elapsed);
  });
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
  const button = element("button", "cancel", "Cancel");
  const phases = element("ol", "phases");
  const gpus = element("div", "gpus");
  const [log, diagnostics, tail] = ["log", "diagnostics", "tail"].map((x) => element("pre", x));
  const folds = [fold("Platform log", log), fold("Diagnostics", diagnostics), fold("Log tail", tail)];
  const header = element("div", "header", element("span", "pulse"), title, facts, button);
  el.classList.add("tex2jax_ignore", "mathjax_ignore"); // Two prices would read as a formula.
  el.append(element("div", "job", header, phases, gpus, element("div", "folds", ...folds)));

  let clockOffset = 0;
  const drawCost = () => {
    const { id, actual_cost_usd: cost, price_per_hour_usd: price } = model.get("job");
    const hours = Math.max(0, Date.now() + clockOffset - model.get("sent_at") * 1000) / 3.6e6;
    const running = price ? `$${(cost + price * hours).toFixed(2)} at $${price.toFixed(2)}/h` : "$0.00";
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
