/** Finds the cells that have lost their jobs to a reload, a restart or a closed tab. */

import { CodeCell, type ICodeCellModel } from "@jupyterlab/cells";
import type { INotebookTracker, NotebookPanel } from "@jupyterlab/notebook";

import { hasEnded } from "../ended";
import type { Grid } from "../grid";
import { route } from "../server";
import type { CellOrigin } from "../shapes";
import { holdsCode, wholePathOf } from "./finding";
import { Follower, isSame, type Label, labelOf } from "./follower";

const UNFINISHED = ["queued", "assigned", "running"];

function codeCellsOf({ content }: NotebookPanel): CodeCell[] {
  return content.widgets.filter((cell) => cell instanceof CodeCell);
}

function lastLabelIn({ outputs }: ICodeCellModel): [Label, number] | undefined {
  for (let index = outputs.length - 1; index >= 0; index--) {
    const label = labelOf(outputs.get(index));
    if (label) return [label, index];
  }
  return undefined;
}

export class Recovery {
  private readonly followed = new WeakSet<ICodeCellModel>();
  /** The documents whose cells have been compared with what ran since they were saved. */
  private readonly opened = new WeakMap<object, "asking" | "known">();

  constructor(
    private readonly grid: Grid,
    private readonly notebooks: INotebookTracker,
  ) {
    grid.changed.connect(() => this.review());
    notebooks.widgetAdded.connect((_, panel) => {
      void panel.context.ready.then(() => this.review());
      panel.sessionContext.kernelChanged.connect(() => this.review());
      panel.sessionContext.statusChanged.connect((_, status) => {
        if (status !== "busy" && status !== "idle") window.setTimeout(() => this.review());
      });
    });
  }

  private review(): void {
    // Asking would start an orchestrator that its user has stopped.
    if (this.grid.problem || !this.grid.versions.connection) return;
    this.notebooks.forEach((panel) => {
      const state = panel.context.isReady ? this.opened.get(panel.context) : "asking";
      if (!state) void this.findUnsaved(panel);
      if (state !== "known") return;
      for (const { model } of codeCellsOf(panel)) {
        const found = this.followed.has(model) ? undefined : lastLabelIn(model);
        if (found && this.isBehind(panel, model, found[0])) this.follow(panel, model, ...found);
      }
    });
  }

  /** A cell that was run after the last save has no label, but its job knows the cell's id. */
  private async findUnsaved(panel: NotebookPanel): Promise<void> {
    const { context } = panel;
    this.opened.set(context, "asking");
    const since = Date.parse(context.contentsModel?.last_modified ?? "") || this.grid.now();
    const query = { notebook: wholePathOf(panel), since_ms: Math.round(since) };
    const { cells } = await this.grid.server
      .get<{ cells: CellOrigin[] }>(route(["panel", "cells"], query))
      .catch(() => ({ cells: [] }));
    this.opened.set(context, "known");
    if (panel.isDisposed) return;
    for (const origin of panel.model?.collaborative ? [] : cells) {
      const model = codeCellsOf(panel).find(({ model }) => model.id === origin.cell_id)?.model;
      if (!model || !holdsCode(model, origin) || this.isFed(panel, model)) continue;
      const { id, is_background } = origin;
      model.clearExecution();
      this.follow(
        panel,
        model,
        id.startsWith("job_") ? { id, is_background } : { id, counts: {} },
        0,
      );
    }
    this.review();
  }

  private isBehind(panel: NotebookPanel, cell: ICodeCellModel, { id, counts }: Label): boolean {
    const sweep = this.grid.sweeps.get(id);
    // A table that has ended comes to life when its sweep is retried.
    if (counts && !UNFINISHED.some((status) => counts[status])) {
      return Boolean(sweep && !isSame(sweep.counts, counts));
    }
    if (this.isFed(panel, cell)) return false;
    // In a shared notebook, somebody else's page may be writing the cell.
    const subject = sweep ?? this.grid.liveJob(id);
    return !(panel.model?.collaborative && subject && !hasEnded(subject));
  }

  /** Tell whether a kernel's output still reaches the cell, in any view of its notebook. */
  private isFed(panel: NotebookPanel, model: ICodeCellModel): boolean {
    return this.notebooks
      .filter((view) => view.context === panel.context)
      .flatMap(codeCellsOf)
      .some((cell) => cell.model === model && cell.outputArea.future?.isDisposed === false);
  }

  private follow(panel: NotebookPanel, cell: ICodeCellModel, label: Label, index: number): void {
    this.followed.add(cell);
    const follower = new Follower(this.grid, cell, panel.sessionContext, label, index);
    void follower.run().finally(() => this.followed.delete(cell));
  }
}
