/** The commands that work on notebooks: choosing where a cell runs, and finding a job's cell. */

import type { ICommandPalette } from "@jupyterlab/apputils";
import { PageConfig } from "@jupyterlab/coreutils";
import { type INotebookTracker, NotebookPanel } from "@jupyterlab/notebook";
import * as React from "react";

import { CATEGORY, Command } from "../commands";
import { Choice, showForm } from "../dialogs/form";
import { labelOf, PROVIDERS, RUNNERS } from "../targets";
import type { Host } from "../ui/context";
import { gridIcon } from "../ui/icon";
import { bodyOf, editFor, LOAD_LINE, loadsExtension, targetOf } from "./magic";

// No target has a space in its name.
const KERNEL = "the kernel";

function setTarget({ content: notebook, sessionContext }: NotebookPanel, target: string | null) {
  const cells = notebook.widgets.filter((cell) => notebook.isSelectedOrActive(cell));
  for (const { sharedModel: cell, type } of cells.map(({ model }) => model)) {
    const source = cell.getSource();
    if (type === "code" && !loadsExtension(source))
      cell.updateSource(0, ...editFor(source, target));
  }
  if (target === null) return;
  const shared = notebook.model?.sharedModel;
  if (shared && !shared.cells.some((cell) => loadsExtension(cell.getSource()))) {
    shared.insertCell(0, { cell_type: "code", source: LOAD_LINE, metadata: { trusted: true } });
  }
  // So that the cell can be run at once. Loading it twice does nothing.
  sessionContext.session?.kernel?.requestExecute({ code: LOAD_LINE, silent: true });
}

function chooseTarget(host: Host, panel: NotebookPanel): Promise<void> {
  const current = targetOf(panel.content.activeCell?.model.sharedModel.getSource() ?? "");
  const runners = host.grid.machines.filter((m) => m.provider === RUNNERS && m.state !== "invited");
  const choices = new Map([
    ["", ["The default target", "%%junglegrid"]],
    ...PROVIDERS.map(({ target, label }): [string, string[]] => [target, [label, target]]),
    ...runners.map(({ name, device }): [string, string[]] => [name, [name, device ?? ""]]),
  ]);
  if (current && !choices.has(current)) choices.set(current, [current]);
  choices.set(KERNEL, ["This notebook's kernel", "no magic"]);
  return showForm(host, {
    title: "Run this cell on",
    fields: (
      <div role="radiogroup" aria-label="Targets" className="junglegrid-choices">
        {[...choices].map(([value, [label, note]]) => (
          <Choice
            key={value}
            name="target"
            {...{ value, label, note }}
            defaultChecked={value === (current ?? "")}
          />
        ))}
      </div>
    ),
    accept: "Apply",
    submit: ({ target }) => {
      if (target !== current) setTarget(panel, target === KERNEL ? null : target);
      return Promise.resolve();
    },
  });
}

async function openNotebook({ commands }: Host, notebook: string, source = ""): Promise<void> {
  const [root, path] = [PageConfig.getOption("junglegridRoot"), notebook].map((whole) =>
    whole.replace(/\\/g, "/").replace(/\/$/, ""),
  );
  if (!path.startsWith(`${root}/`)) {
    throw new Error(`${notebook} is outside this server's folder. Open it from a server there.`);
  }
  const panel: unknown = await commands.execute("docmanager:open", {
    path: path.slice(root.length + 1),
  });
  if (!(panel instanceof NotebookPanel)) return;
  await panel.revealed;
  const code = source.replace(/^# %%junglegrid\n/, "").trim();
  const index = panel.content.widgets.findIndex(({ model }) => {
    const cell = model.sharedModel.getSource();
    return targetOf(cell) !== null && bodyOf(cell).trim() === code;
  });
  if (index < 0) return;
  panel.content.activeCellIndex = index;
  await panel.content.scrollToItem(index);
}

export function addNotebookCommands(
  host: Host,
  notebooks: INotebookTracker | null,
  palette: ICommandPalette | null,
): void {
  const { commands } = host;
  commands.addCommand(Command.openNotebook, {
    label: "Go to a Job's Notebook",
    execute: ({ notebook, source }) => openNotebook(host, notebook as string, source as string),
  });
  if (!notebooks) return;

  const isCode = () => notebooks.activeCell?.model.type === "code";
  commands.addCommand(Command.chooseTarget, {
    label: "Run Cell On…",
    caption: "Choose where this cell runs",
    icon: ({ toolbar }) => (toolbar ? gridIcon : undefined),
    isVisible: isCode,
    execute: () => notebooks.currentWidget && chooseTarget(host, notebooks.currentWidget),
  });
  commands.addCommand(Command.setTarget, {
    label: ({ target }) => {
      const provider = PROVIDERS.find((known) => known.target === target);
      const name = provider ? labelOf(provider.name) : (target as string | null);
      return name == null ? "Take %%junglegrid off Cell" : `Set Cell's Target: ${name}`;
    },
    isEnabled: isCode,
    execute: ({ target }) => {
      const panel = notebooks.currentWidget;
      if (panel) setTarget(panel, typeof target === "string" ? target : null);
    },
  });
  notebooks.activeCellChanged.connect(() => commands.notifyCommandChanged(Command.chooseTarget));

  palette?.addItem({ command: Command.chooseTarget, category: CATEGORY });
  for (const target of [...PROVIDERS.map((provider) => provider.target), null]) {
    palette?.addItem({ command: Command.setTarget, category: CATEGORY, args: { target } });
  }
}
