import { Command } from "../commands";
import { confirm } from "../dialogs/form";
import { route } from "../server";
import type { Job, Sweep } from "../shapes";
import type { Host } from "../ui/context";
import { dollars } from "../ui/views";

/** Interrupt a job, or kill one that is stopping already. */
export function cancelJob({ grid }: Host, job: Job): Promise<unknown> {
  return grid.server.post(route(["jobs", job.id, "cancel"]), { force: job.phase === "stopping" });
}

export async function runAgain({ grid, commands }: Host, job: Job): Promise<void> {
  if (job.price_per_hour_usd) {
    const terms = `It may rent a machine. Its last one cost ${dollars(job.price_per_hour_usd)} an hour.`;
    if (!(await confirm("Run this job again?", terms, "Run"))) return;
  }
  const { id } = await grid.server.post<Job>(route(["jobs", job.id, "rerun"]));
  await commands.execute(Command.openJob, { id });
}

export async function cancelSweep({ grid }: Host, sweep: Sweep): Promise<void> {
  const loss = "Every trial that has not ended will be cancelled. Results so far are kept.";
  if (await confirm("Cancel this sweep?", loss, "Cancel trials")) {
    await grid.server.post(route(["sweeps", sweep.id, "cancel"]));
  }
}
