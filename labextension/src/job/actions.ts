import { NotebookActions } from "@jupyterlab/notebook";

import { Command } from "../commands";
import { confirm } from "../dialogs/form";
import { goToCell, holdsCode } from "../notebook/finding";
import { route } from "../server";
import type { CellOrigin, Job, Sweep } from "../shapes";
import type { Host } from "../ui/context";
import { dollars } from "../ui/views";

/** Interrupt a job, or kill one that is stopping already. */
export function cancelJob({ grid }: Host, job: Job): Promise<unknown> {
  return grid.server.post(route(["jobs", job.id, "cancel"]), { force: job.phase === "stopping" });
}

/** A cell's job runs as its cell, since only that way do its values and files come home. */
export async function runAgain(host: Host, job: Job): Promise<void> {
  const { grid, commands } = host;
  const price = job.price_per_hour_usd;
  const terms = price ? `It may rent a machine. Its last one cost ${dollars(price)} an hour.` : "";
  const origin = await grid.server.get<CellOrigin>(route(["panel", "cells", job.id]));
  if (origin.cell_id && origin.notebook.endsWith(".ipynb")) return runCell(host, origin, terms);
  if (terms && !(await confirm("Run this job again?", terms, "Run"))) return;
  const { id } = await grid.server.post<Job>(route(["jobs", job.id, "rerun"]));
  await commands.execute(Command.openJob, { id });
}

async function runCell(host: Host, origin: CellOrigin, terms: string): Promise<void> {
  const panel = await goToCell(host, origin);
  const cell = panel?.content.activeCell;
  if (!panel || !cell || !holdsCode(cell.model, origin)) {
    throw new Error(
      "Its cell has been edited or deleted since. Run the cell as it is now, or copy the old " +
        "code from the job's Code tab.",
    );
  }
  const body = `It uses the notebook's variables and options as they are now. ${terms}`;
  if (await confirm("Run its cell again?", body, "Run")) {
    void NotebookActions.runCells(panel.content, [cell], panel.sessionContext);
  }
}

export async function cancelSweep({ grid }: Host, sweep: Sweep): Promise<void> {
  const loss = "Every trial that has not ended will be cancelled. Results so far are kept.";
  if (await confirm("Cancel this sweep?", loss, "Cancel trials")) {
    await grid.server.post(route(["sweeps", sweep.id, "cancel"]));
  }
}
