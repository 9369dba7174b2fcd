import { hasEnded } from "../ended";
import type { Budget, Job, Machine, Offer, Sweep } from "../shapes";
import { inPanelTerms } from "./advice";
import { dollars, duration } from "./views";

export function count(number: number, noun: string): string {
  return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
}

/** Join those of the parts that are there. */
export function facts(...parts: (string | false | null | undefined)[]): string {
  return parts.filter(Boolean).join(" · ");
}

export function countdown(until: string, now: number): string {
  const seconds = Math.max(0, Math.round((Date.parse(until) - now) / 1000));
  if (seconds >= 3600) return duration(seconds);
  return `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")}`;
}

/** Give the time of day for today, and the date for any other day. */
export function when(time: string): string {
  const date = new Date(time);
  return date.toDateString() === new Date().toDateString()
    ? date.toLocaleTimeString([], { hour: "numeric", minute: "2-digit" })
    : date.toLocaleDateString([], { month: "short", day: "numeric" });
}

/** Say how long a job has run, or has been in the phase that it waits in. */
export function jobTime(job: Job, now: number): string | null {
  if (hasEnded(job)) return job.run_seconds === undefined ? null : duration(job.run_seconds);
  const since = job.started_at ?? job.phases[job.phases.length - 1].started_at;
  return duration((now - Date.parse(since)) / 1000);
}

/** Return when a machine next stops by itself, with whatever it runs. */
export function nextDeadline(machine: Machine): string | undefined {
  if (machine.state === "releasing") return undefined;
  return [machine.idle_until, machine.jobs_end_at].filter(Boolean).sort()[0];
}

/** Say why a machine is gone. */
export function describeEnd(machine: Machine): string {
  const { name, device, release_reason: reason = "" } = machine;
  if (machine.problem) return `${name} was removed, but our runner may be left running there.`;
  const lead = reason.startsWith(name) ? "" : `${name} ${device ? "is gone" : "did not start"}. `;
  const losses = machine.losses?.filter((loss) => !reason.includes(loss)) ?? [];
  return lead + inPanelTerms([reason, ...losses].join(" "));
}

export function budgetShare({ period, spent_usd: spent, limit_usd: limit }: Budget): string {
  return `${spent < limit ? Math.floor((100 * spent) / limit) : 100}% of the ${period} budget`;
}

export function sweepProgress({ counts, trial_count: total }: Sweep): string {
  const failed = counts.failed ? `, ${counts.failed} failed` : "";
  return `${counts.completed ?? 0} of ${count(total, "trial")} done${failed}`;
}

export function priceOf(offer: Offer): string {
  return offer.is_billed ? `${dollars(offer.price_per_hour)}/h` : "";
}

export function fileName(path: string): string {
  return path.slice(path.search(/[^\\/]*$/));
}
