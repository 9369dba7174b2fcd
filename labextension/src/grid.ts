/** What the feed has told so far. Every view draws from this, and none keeps a copy. */

import { Signal } from "@lumino/signaling";

import { Feed, type FeedListener } from "./feed";
import { route, type Server } from "./server";
import { hasEnded } from "./ended";
import type { Budget, Cluster, Job, Machine, SpendingTotals, Sweep, Update } from "./shapes";
import type { Reading } from "./ui/views";

const MAX_JOBS = 1000;
const MACHINE_READINGS = 60;
const MAX_DEPARTURES = 3;
// Every release is unconfirmed for a moment, and that is no cause for alarm.
const USUAL_RELEASE_MS = 45_000;

export class Grid implements FeedListener {
  readonly changed = new Signal<this, void>(this);
  readonly jobEnded = new Signal<this, Job>(this);
  readonly sweepEnded = new Signal<this, Sweep>(this);
  readonly machineLeft = new Signal<this, Machine>(this);

  machines: Machine[] = [];
  /** The latest machines that went unasked, until their user has seen why. */
  departures: Machine[] = [];
  clusters: Cluster[] = [];
  orphans: string[] = [];
  strangers: string[] = [];
  spending: SpendingTotals | null = null;
  readonly sweeps = new Map<string, Sweep>();
  /** The last minute or so of each machine that is running a job. */
  readings = new Map<string, Reading[]>();
  /** Why what is shown may be out of date. */
  problem: string | null = null;
  /** These count up, to tell views when what they fetched is stale. */
  readonly versions = { all: 0, connection: 0, jobs: 0, sweeps: 0, providers: 0 };

  private readonly feed: Feed;
  private readonly jobs = new Map<string, Job>();
  private readonly followed = new Set<string>();
  private releasingSince = new Map<string, number>();
  private clockOffset = 0;

  constructor(readonly server: Server) {
    this.feed = new Feed(server, this);
  }

  connect(): void {
    this.feed.connect(true);
  }

  /** The time in milliseconds by the orchestrator's clock, which the browser's may differ from. */
  now(): number {
    return Date.now() + this.clockOffset;
  }

  /** Everything that is on a provider's bill now. */
  get bills(): (Machine | Cluster)[] {
    const rented = this.machines.filter((m) => m.is_billed && m.state !== "planned");
    return [...rented, ...this.clusters];
  }

  get dollarsPerHour(): number {
    return this.bills.reduce((sum, item) => sum + (item.price_per_hour_usd ?? 0), 0);
  }

  /** Tell whether this should have been gone by now, but is not confirmed to be. */
  isOverdue({ id }: Machine | Cluster): boolean {
    return this.now() - (this.releasingSince.get(id) ?? Infinity) > USUAL_RELEASE_MS;
  }

  /** The names of all that may still be billing. */
  get unconfirmed(): string[] {
    const ours = this.bills.filter((item) => this.isOverdue(item));
    return [...ours.map(({ name }) => name), ...this.orphans];
  }

  /** Those that are nearly spent. */
  get tightBudgets(): Budget[] {
    return this.spending?.budgets.filter((budget) => budget.warning) ?? [];
  }

  get machineCount(): number {
    return this.machines.filter((machine) => machine.state !== "invited").length;
  }

  get jobCount(): number {
    return this.machines.reduce((sum, machine) => sum + (machine.job_count ?? 0), 0);
  }

  /** The jobs that are on a machine now, but for the trials of sweeps. */
  get runningJobs(): Job[] {
    const jobs = [...this.jobs.values()];
    return jobs.filter((job) => !job.sweep_id && ["assigned", "running"].includes(job.status));
  }

  liveJob(id: string): Job | undefined {
    return this.jobs.get(id);
  }

  /** Return a job that was fetched, or what the feed has told of it since. */
  latest(job: Job): Job {
    const live = this.jobs.get(job.id);
    return live && live.updated_at >= job.updated_at ? live : job;
  }

  nextChange(): Promise<void> {
    return new Promise((resolve) => {
      const once = () => {
        this.changed.disconnect(once);
        resolve();
      };
      this.changed.connect(once);
    });
  }

  askProvidersAgain(): void {
    this.versions.providers++;
    this.announce();
  }

  /** See to it that this machine's end is told, even if it is gone before the feed lists it. */
  follow(id: string): void {
    this.followed.add(id);
    if (!this.machines.some((machine) => machine.id === id)) this.askAfter(id);
  }

  dismiss(departure: Machine): void {
    this.departures = this.departures.filter(({ id }) => id !== departure.id);
    this.announce();
  }

  needsOrchestrator(): boolean {
    return this.bills.length > 0;
  }

  onProblem(message: string): void {
    this.problem = message;
    this.announce();
  }

  onUpdate(update: Update, isFirst: boolean): void {
    this.clockOffset = update.time * 1000 - Date.now();
    this.problem = null;
    this.machines = update.machines;
    this.clusters = update.clusters;
    this.orphans = update.orphans;
    this.strangers = update.strangers;
    this.spending = update.spending;
    this.noteMachines();
    if (isFirst) this.catchUp(update.jobs);
    update.jobs.forEach((job) => this.noteJob(job));
    this.noteReadings(update.jobs);
    update.sweeps.forEach((sweep) => this.noteSweep(sweep));
    this.announce();
  }

  private noteMachines(): void {
    const present = new Set(this.machines.map(({ id }) => id));
    for (const id of this.followed) if (!present.has(id)) this.askAfter(id);
    for (const id of present) this.followed.add(id);

    const known = this.releasingSince;
    this.releasingSince = new Map();
    for (const item of this.bills.filter((item) => item.may_still_be_billing)) {
      const seconds = ("seconds_in_state" in item && item.seconds_in_state) || 0;
      this.releasingSince.set(item.id, known.get(item.id) ?? this.now() - seconds * 1000);
    }
  }

  private askAfter(id: string): void {
    const note = (machine: Machine) => {
      if (machine.state !== "released" || !this.followed.delete(id) || !machine.is_end_news) return;
      this.departures = [machine, ...this.departures].slice(0, MAX_DEPARTURES);
      this.machineLeft.emit(machine);
      this.announce();
    };
    const path = route(["panel", "machines", id]);
    this.server.get<Machine>(path).then(note, () => this.followed.delete(id));
  }

  /** Find out what became of the jobs that we last knew as unfinished. */
  private catchUp(told: Job[]): void {
    this.versions.connection++;
    this.versions.jobs++;
    for (const known of this.jobs.values()) {
      if (hasEnded(known) || told.some(({ id }) => id === known.id)) continue;
      this.server
        .get<Job>(route(["jobs", known.id]))
        .then((job) => this.noteJob(this.latest(job)))
        .catch(() => this.jobs.delete(known.id))
        .finally(() => this.announce());
    }
  }

  private noteJob(job: Job): void {
    const before = this.jobs.get(job.id);
    this.jobs.delete(job.id); // So that the first in the map is the one longest unheard of.
    this.jobs.set(job.id, job);
    if (this.jobs.size > MAX_JOBS) this.jobs.delete(this.jobs.keys().next().value as string);
    if (before?.status === job.status) return;
    if (!job.sweep_id) this.versions.jobs++;
    if (hasEnded(job)) this.jobEnded.emit(job);
  }

  private noteReadings(jobs: Job[]): void {
    const readings = new Map<string, Reading[]>();
    for (const { assigned_node_id: machine, reading } of jobs) {
      if (!reading || !machine) continue;
      const earlier = readings.get(machine) ?? this.readings.get(machine) ?? [];
      const isNew = reading.time > (earlier.at(-1)?.time ?? 0);
      readings.set(machine, isNew ? [...earlier, reading].slice(-MACHINE_READINGS) : earlier);
    }
    this.readings = readings;
  }

  private noteSweep(sweep: Sweep): void {
    const before = this.sweeps.get(sweep.id);
    this.sweeps.set(sweep.id, sweep);
    this.versions.sweeps++;
    if (before && !hasEnded(before) && hasEnded(sweep)) this.sweepEnded.emit(sweep);
  }

  private announce(): void {
    this.versions.all++;
    this.changed.emit();
  }
}
