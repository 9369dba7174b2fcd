// Written by scripts/write_shapes.py from jupyter_junglegrid/wire/. Change it there.

export type Status = "queued" | "assigned" | "running" | "completed" | "failed" | "cancelled";

export type Scalar = boolean | number | string | null;

/** One line of the panel's feed. */
export interface Update {
  time: number;
  machines: Machine[];
  clusters: Cluster[];
  orphans: string[];
  strangers: string[];
  spending: SpendingTotals;
  jobs: Job[];
  sweeps: Sweep[];
}

/** Jobs, newest first. */
export interface JobPage {
  limit: number;
  has_more: boolean;
  next_cursor: string | null;
  jobs: Job[];
}

/** All that the panel shows of a job. */
export interface JobDetail {
  job: Job;
  source: string;
  events: Event[];
  findings: Finding[];
  diagnostics: Diagnostics | null;
}

/** The lines that the panel shows, each with its stream. */
export interface LogWindow {
  start: number;
  lines: [string, string][];
  total: number;
}

/** A file that a job wrote under artifacts/. */
export interface Artifact {
  artifact_id: string;
  id: string;
  job_id: string;
  filename: string;
  name: string;
  content_type: string;
  mime_type: string;
  size_bytes: number;
  sha256: string;
  status: "pending" | "ready" | "failed";
  ready: boolean;
  base_sha256?: string | null;
  is_output?: boolean;
  created_at: string;
  uploaded_at?: string;
}

/** A provider's report, and the troubles of its machines. */
export interface ProviderCheck {
  status: string;
  message: string;
  fix: string;
  offers?: Offer[];
  contexts?: Context[];
  missing_scope?: string;
  missing_rights?: string[];
  name: string;
  machines: Trouble[];
}

/** One field of the panel's form. */
export interface Setting {
  name: string;
  help: string;
  kind: "text" | "secret" | "switch" | "duration";
  default: string;
  value: string;
  is_set: boolean;
  is_from_environment: boolean;
}

/** The ledger, oldest first. `since` shortens its two lists, and not the totals. */
export interface Spending {
  today: string;
  today_usd: number;
  month_usd: number;
  total_usd: number;
  price_per_hour_usd: number;
  budgets: Budget[];
  days: SpendingDay[];
  charges: Charge[];
}

/** What a folder of a workspace holds. */
export interface WorkspaceFiles {
  machine: string;
  files: FileEntry[];
  job_id?: string;
}

/** The cell that started a job or a sweep. */
export interface CellOrigin {
  id: string;
  notebook: string;
  cell_id?: string;
  code: string;
  is_background: boolean;
}

/** What the cell of a job or a sweep shows by now. */
export interface CellView {
  outputs: Record<string, unknown>[];
  has_ended: boolean;
  execution_count: number | null;
  kernel: string | null;
}

/** Something that a runner runs on. */
export interface Machine {
  id: string;
  name: string;
  provider: string;
  state: string;
  created_at: string;
  expires_at?: string;
  release_reason?: string;
  losses?: string[];
  saved?: string[];
  arriving?: Arriving;
  device?: string;
  diagnostics?: Diagnostics;
  problem?: Trouble;
  url?: string;
  folder?: string;
  size?: string;
  region?: string;
  gpu_model?: string;
  gpu_count?: number;
  price_per_hour_usd?: number;
  cost_usd?: number;
  worst_case_usd?: number;
  is_billed?: boolean;
  is_held?: boolean;
  can_delete_itself?: boolean;
  may_still_be_billing?: boolean;
  image?: string;
  ends_at?: string;
  idle_until?: string;
  status_message?: string;
  address?: string;
  provider_id?: number | string;
  notices?: string[];
  job_count?: number;
  is_spot?: boolean;
  jobs_end_at?: string;
  seconds_in_state?: number;
  console_name?: string;
  console_url?: string;
  is_end_news?: boolean;
}

/** A Kubernetes cluster that we rent, or our pool in another. */
export interface Cluster {
  name: string;
  region: string;
  version: string;
  size: string;
  gpu_model: string;
  gpu_count: number;
  min_nodes: number;
  max_nodes: number;
  description: string;
  is_pool_only: boolean;
  system_size: string | null;
  system_price_per_hour_usd: number;
  min_price_per_hour_usd: number;
  max_price_per_hour_usd: number;
  lifetime_seconds?: number | null;
  notices?: string[];
  id: string;
  provider_id: string | null;
  state: string;
  created_at: string;
  ends_at?: string | null;
  endpoint: string;
  node_count: number;
  price_per_hour_usd: number;
  cost_usd: number;
  may_still_be_billing: boolean;
  status_message: string;
  release_reason: string;
}

/** What all machines and clusters have cost. */
export interface SpendingTotals {
  today: string;
  today_usd: number;
  month_usd: number;
  total_usd: number;
  price_per_hour_usd: number;
  budgets: Budget[];
}

/** A cell or a command. Some facts have two names, since clients of the jobs API differ. */
export interface Job {
  job_id: string;
  id: string;
  name: string;
  workload_type: string;
  metadata: Record<string, unknown>;
  notebook?: string;
  status: Status;
  status_reason?: string;
  status_message: string;
  phase: string;
  execution_phase: string;
  phases: Phase[];
  phase_started_at: string;
  created_at: string;
  queued_at: string;
  updated_at: string;
  last_status_update: string;
  started_at?: string;
  completed_at?: string;
  wait_duration_seconds: number;
  delay_reason?: Problem;
  startup_diagnostics: Record<string, boolean>;
  estimated_cost_usd: CostRange;
  run_seconds?: number;
  exit_code?: number;
  timed_out: boolean;
  failure?: Record<string, string>;
  provider: string;
  trusts_pickles?: boolean;
  assigned_node_id?: string;
  machine: string;
  device?: string;
  gpu_name?: string;
  execution_route: string;
  route_reason: string;
  execution_mode: string;
  image?: string;
  optimize_for?: string;
  session?: string;
  session_id?: string;
  worker_id?: string;
  artifact_count: number;
  artifacts_ready: boolean;
  artifact_revision: number;
  progress?: Progress;
  queue_place?: number;
  background?: boolean;
  sweep_id?: string;
  trial?: number;
  rank_ids?: string[];
  gang_id?: string;
  received?: string[];
  failed_lines?: string[];
  is_resumed?: boolean;
  restored?: string[];
  kept?: Kept;
  outputs?: string[];
  values?: Record<string, Value>;
  actual_cost_usd: number;
  billing?: Record<string, number>;
  price_per_hour_usd?: number;
  machine_warm_seconds?: number;
  gpu_type?: string;
  gpu_vendor?: string;
  selected_region?: string;
  submitted_at?: string;
  log_bytes?: number;
  reading?: Reading;
}

/** A cell or a command, run once for each combination of some values. */
export interface Sweep {
  id: string;
  name: string;
  status: Status;
  status_message: string;
  created_at: string;
  notebook?: string;
  provider: string;
  notices: string[];
  secret_names: string[];
  parameters: string[];
  outputs: string[];
  needs_secrets: boolean;
  trial_count: number;
  counts: Record<string, number>;
  cost_usd: number;
  max_cost_usd: number;
  budget_usd?: number;
  trials?: Trial[];
  cancelled?: boolean;
}

/** A change of phase, or a notice. */
export interface Event {
  id: string;
  sequence: number;
  type: string;
  title: string;
  message: string;
  phase: string;
  level: string;
  created_at: string;
  url?: string;
}

/** Something that screening blocks or warns of. */
export interface Finding {
  severity: string;
  message: string;
  fix: string;
  part?: string;
  line?: number;
  cell?: number;
}

/** What a runner reports of its machine. */
export interface Diagnostics {
  hostname: string;
  system: string;
  cpu_count: number;
  python: Python;
  gpus: Gpu[];
  telemetry: Telemetry;
  has_amd_gpu: boolean;
  has_nvidia_gpu: boolean;
  gpu_selectors: Record<string, string>;
  smi_tools: string[];
  rocm_version: string | null;
  rocm_smi: string;
  docker: Docker;
  disk: Disk;
  link: Link | null;
}

/** One size of machine in one region. */
export interface Offer {
  provider: string;
  size: string;
  region: string;
  gpu_model: string;
  gpu_count: number;
  vram_gb?: number;
  disk_gb?: number;
  cpus?: number;
  memory_gb?: number;
  price_per_hour: number;
  minimum_billed_s: number;
  is_billed: boolean;
  is_spot: boolean;
  is_listed: boolean;
  available: boolean;
}

/** One context of a kubeconfig. */
export interface Context {
  name: string;
  is_used: boolean;
}

/** What is wrong, and what to do about it. */
export interface Trouble {
  message: string;
  fix: string;
  name?: string;
}

/** A limit on all machines and clusters together. */
export interface Budget {
  period: "daily" | "total";
  limit_usd: number;
  spent_usd: number;
  warning?: string;
}

/** A day on which something was billing. */
export interface SpendingDay {
  date: string;
  cost_usd: number;
  shares_usd: Record<string, number>;
}

/** What one machine or cluster has cost, idle time and the minimum charge included. */
export interface Charge {
  id: string;
  name: string;
  kind: "machine" | "cluster";
  description: string;
  started_at: string;
  ended_at?: string;
  release_reason: string;
  cost_usd: number;
}

/** A file or a folder of a workspace. */
export interface FileEntry {
  path: string;
  is_folder: boolean;
  is_link: boolean;
  size_bytes: number;
  modified: number;
}

/** How much of its finished jobs' results a machine has sent. */
export interface Arriving {
  done_bytes: number;
  total_bytes: number;
}

/** One stretch of a job's life. */
export interface Phase {
  phase: string;
  started_at: string;
  message: string;
}

/** A reason, for programs and for people. */
export interface Problem {
  code: string;
  message: string;
}

/** In USD. */
export interface CostRange {
  min: number;
  max: number;
}

/** How far a transfer has come. */
export interface Progress {
  done_bytes: number;
  total_bytes: number;
}

/** What a job saved, or left in a workspace of its own. */
export interface Kept {
  message: string;
  paths: string[];
  size_bytes: number;
  is_whole: boolean;
}

/** A variable that a job was asked to send back. */
export interface Value {
  number?: number;
  size_bytes?: number;
  is_bundle?: boolean;
  is_unchanged?: boolean;
  preview?: Scalar;
  problem?: string;
}

/** Every GPU of a machine at one moment. */
export interface Reading {
  time: number;
  gpus: Gpu[];
}

/** One combination of a sweep's values. */
export interface Trial {
  number: number;
  parameters: Record<string, Scalar>;
  values: Record<string, Scalar>;
  status: Status;
  status_message: string;
  job_id?: string;
  machine?: string;
  cost_usd: number;
  run_seconds?: number;
  artifact_count?: number;
}

/** The interpreter that runs the runner. */
export interface Python {
  version: string;
  executable: string;
  has_ipython: boolean;
}

/** One GPU at one moment. What no source reports is None. */
export interface Gpu {
  name: string | null;
  utilization_percent: number | null;
  vram_used_bytes: number | null;
  vram_total_bytes: number | null;
  vram_percent: number | null;
  power_w: number | null;
  power_cap_w: number | null;
  temperature_c: number | null;
  device_id: string | null;
  revision: string | null;
  uuid: string | null;
  is_integrated: boolean;
}

/** Where readings come from, or else why there are none. */
export interface Telemetry {
  source: string | null;
  problem: string | null;
}

/** Docker's version, or else why it cannot be used. */
export interface Docker {
  version: string | null;
  problem: string | null;
}

/** The disk that holds the workspaces. */
export interface Disk {
  free_bytes: number;
  total_bytes: number;
}

/** How the orchestrator reaches the runner. */
export interface Link {
  kind: string;
  round_trip_ms: number;
}
