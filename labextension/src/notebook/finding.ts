/** Finds the notebook and the cell that started a job. */

import type { ICellModel } from "@jupyterlab/cells";
import { PageConfig } from "@jupyterlab/coreutils";
import { NotebookPanel } from "@jupyterlab/notebook";

import type { CellOrigin } from "../shapes";
import type { Host } from "../ui/context";
import { bodyOf } from "./magic";

function withSlashes(path: string): string {
  return path.replace(/\\/g, "/").replace(/\/$/, "");
}

/** Return a notebook's path as its kernel spells it, and so as its jobs do. */
export function wholePathOf({ context }: NotebookPanel): string {
  const root = PageConfig.getOption("junglegridRoot");
  const whole = `${withSlashes(root)}/${context.path}`;
  return root.includes("\\") ? whole.replace(/\//g, "\\") : whole;
}

export function holdsCode(cell: ICellModel, { code }: CellOrigin): boolean {
  const ran = code.replace(/^# %%junglegrid\n/, "").trim();
  return cell.type === "code" && bodyOf(cell.sharedModel.getSource()).trim() === ran;
}

/** Return the cell's index, or -1. It may have been edited since. */
export function findCell({ content }: NotebookPanel, origin: CellOrigin): number {
  const cells = content.widgets.map(({ model }) => model);
  const index = cells.findIndex((cell) => cell.id === origin.cell_id);
  return index >= 0 ? index : cells.findIndex((cell) => holdsCode(cell, origin));
}

/** Return the notebook's path on this server. A kernel never learns that it has been renamed. */
export async function findNotebook(host: Host, origin: CellOrigin): Promise<string> {
  const [root, whole] = [PageConfig.getOption("junglegridRoot"), origin.notebook].map(withSlashes);
  if (!whole.startsWith(`${root}/`)) {
    throw new Error(`${whole} is outside this server's folder. Open it from a server there.`);
  }
  const path = whole.slice(root.length + 1);
  if (await host.contents.get(path, { content: false }).catch(() => null)) return path;
  const renamed = host.notebooks?.find((panel) =>
    panel.content.widgets.some(({ model }) => model.id === origin.cell_id),
  );
  if (renamed) return renamed.context.path;
  throw new Error(`${path} has been renamed, moved or deleted. Open the notebook, and try again.`);
}

/** Open the notebook with the cell active, and return it if it still has that cell. */
export async function goToCell(host: Host, origin: CellOrigin): Promise<NotebookPanel | null> {
  const path = await findNotebook(host, origin);
  const panel: unknown = await host.commands.execute("docmanager:open", { path });
  if (!(panel instanceof NotebookPanel)) return null;
  await panel.revealed;
  const index = findCell(panel, origin);
  if (index < 0) return null;
  panel.content.activeCellIndex = index;
  panel.content.deselectAll();
  await panel.content.scrollToItem(index);
  // The notebook makes whichever cell has the focus its active one.
  panel.content.widgets[index].node.focus({ preventScroll: true });
  return panel;
}
