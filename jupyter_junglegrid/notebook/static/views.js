// What the widget and the side panel both draw. Everything from a machine is set as text.

/**
 * @typedef {object} Gpu
 * @property {string | null} [name]
 * @property {number | null} [utilization_percent]
 * @property {number | null} [vram_used_bytes]
 * @property {number | null} [vram_total_bytes]
 * @property {number | null} [vram_percent]
 * @property {number | null} [power_w]
 * @property {number | null} [power_cap_w]
 * @property {number | null} [temperature_c]
 *
 * @typedef {{time: number, gpus: Gpu[]}} Reading
 * @typedef {{phase: string, started_at: string, message: string}} Phase
 * @typedef {{done_bytes: number, total_bytes: number}} Progress
 *
 * @typedef {object} Diagnostics
 * @property {string} hostname
 * @property {string} system
 * @property {{kind: string, round_trip_ms: number} | null} link
 * @property {string | null} rocm_version
 * @property {{source: string | null, problem: string | null}} telemetry
 * @property {{version: string, executable: string}} python
 * @property {{version: string | null, problem: string | null}} docker
 * @property {{free_bytes: number}} disk
 * @property {string} rocm_smi
 * @property {boolean} has_amd_gpu
 *
 * @typedef {object} Metric What a chart plots, the top of its scale, and how a value is printed.
 * @property {string} label
 * @property {(gpu: Gpu) => number | null | undefined} value
 * @property {(gpu: Gpu) => number | null | undefined} ceiling
 * @property {(value: number, gpu: Gpu) => string} format
 */

const GIB = 2 ** 30;
const SVG = "http://www.w3.org/2000/svg";
const LAST_PHASES = ["completed", "failed", "cancelled"];

/** @type {Metric} */
export const GPU_USE = {
  label: "GPU use",
  value: (gpu) => gpu.utilization_percent,
  ceiling: () => 100,
  format: (value) => `${Math.round(value)}%`,
};

/** @type {Metric} */
export const VRAM = {
  label: "VRAM",
  value: (gpu) => gpu.vram_used_bytes ?? gpu.vram_percent,
  ceiling: (gpu) => (gpu.vram_used_bytes == null ? 100 : gpu.vram_total_bytes),
  format: (value, gpu) => {
    if (gpu.vram_used_bytes == null) return `${Math.round(value)}%`;
    const total = gpu.vram_total_bytes ? ` / ${gibibytes(gpu.vram_total_bytes)}` : "";
    return `${gibibytes(value)}${total} GiB`;
  },
};

/** @type {Metric[]} */
const METRICS = [
  GPU_USE,
  VRAM,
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

/** @param {number} coordinate */
function roundOff(coordinate) {
  return Math.round(coordinate * 100) / 100;
}

/** @param {number} bytes */
function gibibytes(bytes) {
  return (bytes / GIB).toFixed(bytes < 100 * GIB ? 1 : 0);
}

/** @param {number} bytes */
export function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(1, bytes)) / 3));
  const unit = ["B", "kB", "MB", "GB", "TB"][power];
  return `${(bytes / 1000 ** power).toFixed(power ? 1 : 0)} ${unit}`;
}

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 10) return `${Math.max(0, seconds).toFixed(1)} s`;
  const whole = Math.floor(seconds);
  if (whole < 60) return `${whole} s`;
  if (whole < 3600) return `${Math.floor(whole / 60)} min ${whole % 60} s`;
  return `${Math.floor(whole / 3600)} h ${Math.floor((whole % 3600) / 60)} min`;
}

/** @param {number} usd */
export function dollars(usd) {
  return `$${usd.toFixed(2)}`;
}

/**
 * @param {string} tag
 * @param {string} className Without the common prefix.
 * @param {...(Node | string)} children
 */
export function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = `junglegrid-${className}`;
  node.append(...children);
  return node;
}

/**
 * Draw one metric of one GPU. A missing reading leaves a gap rather than a false zero.
 *
 * @param {Metric} metric
 * @param {Reading[]} readings At least one.
 * @param {number} index
 * @param {boolean} showsPeak Whether to print the highest value rather than the latest.
 */
export function chart(metric, readings, index, showsPeak = false) {
  const latest = readings[readings.length - 1];
  const gpu = latest.gpus[index];
  const values = readings.map(({ gpus }) => (gpus[index] ? metric.value(gpus[index]) : null));
  const known = values.filter((value) => value != null);
  const ceiling = Math.max(metric.ceiling(gpu) ?? 0, ...known, 1);
  const span = Math.max(showsPeak ? 1 : 10, latest.time - readings[0].time);

  /** @type {number[][][]} */
  const runs = [[]];
  values.forEach((value, at) => {
    const x = 100 - (100 * (latest.time - readings[at].time)) / span;
    if (value == null) runs.push([]);
    else runs[runs.length - 1].push([x, 31 - (30 * value) / ceiling].map(roundOff));
  });
  const svg = document.createElementNS(SVG, "svg");
  svg.setAttribute("viewBox", "0 0 100 32");
  svg.setAttribute("preserveAspectRatio", "none");
  svg.setAttribute("aria-hidden", "true");
  for (const polyline of runs.filter((run) => run.length)) {
    const polygon = [[polyline[0][0], 32], ...polyline, [polyline[polyline.length - 1][0], 32]];
    for (const [tag, corners] of Object.entries({ polygon, polyline })) {
      svg.appendChild(document.createElementNS(SVG, tag)).setAttribute("points", corners.join(" "));
    }
  }
  const value = showsPeak && known.length ? Math.max(...known) : metric.value(gpu);
  const reading = element("b", "", value == null ? "n/a" : metric.format(value, gpu));
  const caption = element("figcaption", "", element("span", "", metric.label), reading);
  return element("figure", "chart", caption, svg);
}

/**
 * @param {Reading[]} readings
 * @param {Partial<Diagnostics> | null} diagnostics
 * @param {boolean} showsPeak
 */
export function gpuRows(readings, diagnostics, showsPeak = false) {
  if (!readings.length) {
    const problem = diagnostics?.telemetry?.problem;
    return problem ? [element("div", "note", `GPU readings unavailable: ${problem}.`)] : [];
  }
  const { gpus } = readings[readings.length - 1];
  return gpus.map((gpu, index) => {
    const charts = METRICS.map((metric) => chart(metric, readings, index, showsPeak));
    const title = element("div", "note", `GPU ${index}`);
    title.title = gpu.name ?? "";
    const titles = gpus.length > 1 ? [title] : [];
    return element("div", "gpu", ...titles, element("div", "charts", ...charts));
  });
}

/** @param {Diagnostics | null} report */
export function diagnosticsText(report) {
  if (!report?.python) return "The job has not reached a machine yet.";
  return [
    `Machine   ${report.hostname}, ${report.system}`,
    `Link      ${report.link?.kind}, ${report.link?.round_trip_ms} ms round trip`,
    `ROCm      ${report.rocm_version ?? "not found"}`,
    `Readings  ${report.telemetry.source ?? "unavailable"}`,
    `Python    ${report.python.version} at ${report.python.executable}`,
    `Docker    ${report.docker.version ?? `unavailable: ${report.docker.problem}`}`,
    `Disk      ${gibibytes(report.disk.free_bytes)} GiB free`,
    "",
    report.rocm_smi,
  ].join("\n");
}

/**
 * @param {Phase[]} phases
 * @param {number} now In milliseconds, by the clock that timed the phases.
 */
export function phaseItems(phases, now) {
  return phases.map(({ phase, started_at: start, message }, index) => {
    const end = phases[index + 1] ? Date.parse(phases[index + 1].started_at) : now;
    const elapsed = LAST_PHASES.includes(phase) ? "" : duration((end - Date.parse(start)) / 1000);
    const item = element("li", "", `${phase} `, element("span", "elapsed", elapsed));
    item.title = message;
    return item;
  });
}

/** @param {Progress | undefined} progress */
export function progressBar(progress) {
  if (!progress) return [];
  const { done_bytes: done, total_bytes: total } = progress;
  const bar = element("progress", "");
  bar.setAttribute("aria-label", "Transfer");
  bar.setAttribute("value", String(total ? done / total : 1));
  return [bar, element("span", "note", `${size(done)} of ${size(total)}`)];
}
