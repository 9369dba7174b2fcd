/** What the orchestrator answers with. A field that is not known is left out. */

import type { Diagnostics, Phase, Progress, Reading } from "./ui/views";

export type Status = "queued" | "assigned" | "running" | "completed" | "failed" | "cancelled";

export interface Job {
  id: string;
  name: string;
  status: Status;
  status_message: string;
  phase: string;
  phases: Phase[];
  created_at: string;
  updated_at: string;
  started_at?: string;
  completed_at?: string;
  run_seconds?: number;
  exit_code?: number;
  machine: string;
  assigned_node_id: string;
  device?: string;
  image?: string;
  notebook?: string;
  artifact_count: number;
  artifact_revision: number;
  actual_cost_usd: number;
  price_per_hour_usd?: number;
  background?: boolean;
  sweep_id?: string;
  trial?: number;
  progress?: Progress;
  /** These two come only in the feed. */
  log_bytes?: number;
  reading?: Reading;
}

export interface JobPage {
  jobs: Job[];
  next_cursor: string | null;
}

export interface JobDetail {
  job: Job;
  source: string;
  events: { id: string; created_at: string; level: string; message: string }[];
  findings: { severity: string; message: string; fix: string; line?: number }[];
  diagnostics: Diagnostics | null;
}

export interface Artifact {
  id: string;
  filename: string;
  content_type: string;
  size_bytes: number;
  sha256: string;
  status: "pending" | "ready" | "failed";
}

export interface LogWindow {
  start: number;
  lines: [stream: string, text: string][];
  total: number;
}

export interface Machine {
  id: string;
  name: string;
  provider: string;
  state: string;
  job_count: number;
  device?: string;
  status_message?: string;
  expires_at?: string;
  problem?: { message: string; fix: string };
  /** Only a machine that was made for us has these. A pod is one, though it is not billed. */
  is_billed?: boolean;
  price_per_hour_usd?: number;
  cost_usd?: number;
  worst_case_usd?: number;
  gpu_model?: string;
  gpu_count?: number;
  region?: string;
  idle_until?: string;
  ends_at?: string;
  may_still_be_billing?: boolean;
}

export interface Cluster {
  name: string;
  state: string;
  region: string;
  size: string;
  node_count: number;
  price_per_hour_usd: number;
  cost_usd: number;
  may_still_be_billing: boolean;
}

export type Scalar = string | number | boolean | null;

export interface Sweep {
  id: string;
  name: string;
  status: Status;
  status_message?: string;
  created_at: string;
  notebook?: string;
  parameters: string[];
  outputs: string[];
  trial_count: number;
  counts: Partial<Record<string, number>>;
  cost_usd?: number;
  budget_usd?: number;
}

export interface Trial {
  number: number;
  parameters: Record<string, Scalar>;
  status: Status;
  status_message?: string;
  job_id?: string;
  machine?: string;
  run_seconds?: number;
  cost_usd?: number;
  values?: Record<string, Scalar>;
}

export interface Update {
  time: number;
  machines: Machine[];
  clusters: Cluster[];
  orphans: string[];
  /** Those that are running, and those that changed since the last update. */
  jobs: Job[];
  /** At first the newest, and from then on those that changed. */
  sweeps: Sweep[];
}

export interface Offer {
  provider: string;
  size: string;
  region: string;
  gpu_model: string;
  gpu_count: number;
  vram_gb?: number;
  price_per_hour: number;
  is_billed: boolean;
  is_spot: boolean;
  available: boolean;
}

export interface ProviderCheck {
  name: string;
  status: string;
  message: string;
  fix: string;
  offers?: Offer[];
  machines: { name: string; message: string; fix: string }[];
}

export interface Setting {
  name: string;
  help: string;
  kind: "text" | "secret" | "switch";
  default: string;
  value: string;
  is_set: boolean;
  is_from_environment: boolean;
}

export function hasEnded({ status }: { status: Status }): boolean {
  return status === "completed" || status === "failed" || status === "cancelled";
}
