/** Fills one cell from the orchestrator, where no kernel's output reaches it any more. */

import type { ISessionContext } from "@jupyterlab/apputils";
import type { ICodeCellModel } from "@jupyterlab/cells";
import type { IOutput } from "@jupyterlab/nbformat";
import { JSONExt } from "@lumino/coreutils";

import type { Grid } from "../grid";
import { messageOf, RefusalError, route } from "../server";
import type { CellView } from "../shapes";
import { evaluate } from "./kernel";

const LEAST_PAUSE_MS = 300;
// A large output is sent whole each time, so the pause grows with what that takes.
const PAUSE_FACTOR = 5;

/** What the kernel notes in the metadata of a status that may yet change. */
export interface Label {
  id: string;
  is_background?: boolean;
  counts?: Record<string, number>;
}

export function labelOf(output: { metadata?: unknown }): Label | undefined {
  const label = (output.metadata as { junglegrid?: Label } | undefined)?.junglegrid;
  // A notebook may come from anyone, and must not get to ask for "last".
  return /^(job|sweep)_[0-9a-f]{16}$/.test(String(label?.id)) ? label : undefined;
}

export class Follower {
  private readonly before: IOutput[];
  private after: IOutput[];
  private isWriting = false;
  private isStopped = false;

  /** `index` is where the status is, and where its outputs begin. */
  constructor(
    private readonly grid: Grid,
    private readonly cell: ICodeCellModel,
    private readonly session: ISessionContext,
    private readonly label: Label,
    index: number,
  ) {
    const outputs = cell.outputs.toJSON();
    this.before = outputs.slice(0, index);
    // What follows a job that is waited for is its own, and is about to be replayed.
    const isAlone = label.is_background ?? true;
    const isOutdated = (output: IOutput) => JSON.stringify(output).includes(label.id);
    this.after = isAlone ? outputs.slice(index + 1).filter((output) => !isOutdated(output)) : [];
  }

  /** Return once the job has ended, or the cell has been run again, cleared or deleted. */
  async run(): Promise<void> {
    const stop = () => (this.isStopped ||= !this.isWriting);
    this.cell.outputs.changed.connect(stop);
    try {
      const view = await this.follow();
      if (view) await this.collect(view);
    } finally {
      this.cell.outputs?.changed.disconnect(stop);
    }
  }

  private get isOver(): boolean {
    return this.isStopped || this.cell.isDisposed;
  }

  private async follow(): Promise<CellView | null> {
    const { grid, label } = this;
    const query = { background: label.is_background };
    const path = route(["panel", "cells", label.id, "outputs"], query);
    for (let isFirst = true; !this.isOver; isFirst = false) {
      const [begun, version] = [performance.now(), this.version()];
      const view = await grid.server.get<CellView>(path).catch((error: unknown) => error as Error);
      if (this.isOver) break;
      if (view instanceof RefusalError && view.status === 404) {
        this.giveUp(view);
        break;
      }
      if (!(view instanceof Error)) {
        const isKnown = isSame(labelOf(view.outputs[0])?.counts, label.counts);
        if (isFirst && view.has_ended && label.counts && isKnown) break;
        this.write(view.outputs as IOutput[]);
        this.cell.executionCount ??= view.execution_count;
        if (view.has_ended) return view;
      }
      const pause = Math.max(LEAST_PAUSE_MS, PAUSE_FACTOR * (performance.now() - begun));
      await new Promise((resolve) => window.setTimeout(resolve, pause));
      if (view instanceof Error) await grid.nextChange();
      while (
        !this.isOver &&
        (grid.problem || (version === this.version() && !(view instanceof Error)))
      )
        await grid.nextChange();
    }
    return null;
  }

  private version(): string {
    const { versions } = this.grid;
    const job = this.grid.liveJob(this.label.id);
    const facts = this.label.counts ? [versions.sweeps] : [job?.updated_at, job?.log_bytes];
    return [versions.connection, ...facts].join();
  }

  /** Keep what was saved, under a line that says why it is all that there is. */
  private giveUp(error: Error): void {
    const text = `junglegrid: This output may be incomplete. ${messageOf(error)}\n`;
    const saved = this.cell.outputs.toJSON().slice(this.before.length);
    const kept = this.label.counts
      ? [{ ...saved[0], metadata: {} }, ...saved.slice(1)]
      : saved.slice(1);
    this.after = [];
    this.write([{ output_type: "stream", name: "stderr", text }, ...kept]);
  }

  private async collect({ outputs, kernel }: CellView): Promise<void> {
    const module = "__import__('jupyter_junglegrid.notebook.collecting', fromlist=['collect'])";
    const words = [this.label.id, kernel ?? ""].map((word) => JSON.stringify(word));
    const lines = await evaluate<string[]>(this.session, `${module}.collect(${words.join()})`);
    if (this.isOver || !lines?.length) return;
    this.after.push({ output_type: "stream", name: "stdout", text: `${lines.join("\n")}\n` });
    this.write(outputs as IOutput[]);
  }

  /** Change as little as can be, so that a click or a selection outlasts it. */
  private write(own: IOutput[]): void {
    const { outputs } = this.cell;
    const [old, next] = [outputs.toJSON(), [...this.before, ...own, ...this.after]];
    const kindOf = (output?: IOutput) => JSON.stringify([output?.output_type, output?.name]);
    this.isWriting = true;
    if (old.every((output, at) => kindOf(output) === kindOf(next[at]))) {
      next.forEach((output, at) => {
        if (at >= old.length) outputs.add(output);
        else if (!isSame(output, old[at])) outputs.set(at, output);
      });
    } else {
      outputs.fromJSON(next);
    }
    this.isWriting = false;
  }
}

export function isSame(a: object | undefined, b: object | undefined): boolean {
  return JSONExt.deepEqual((a ?? {}) as IOutput, (b ?? {}) as IOutput);
}
