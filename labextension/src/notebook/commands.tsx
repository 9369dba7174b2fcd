/** The commands that choose where a cell runs. */

import type { ICommandPalette } from "@jupyterlab/apputils";
import type { INotebookTracker, NotebookPanel } from "@jupyterlab/notebook";
import * as React from "react";

import { CATEGORY, Command } from "../commands";
import { Choice, showForm } from "../dialogs/form";
import { labelOf, PROVIDERS, RUNNERS } from "../targets";
import type { Host } from "../ui/context";
import { gridIcon } from "../ui/icon";
import { reportFailure } from "../ui/parts";
import { editFor, LOAD_LINE, loadsExtension, splitOwnLines, targetOf } from "./magic";

// No target has a space in its name.
const KERNEL = "the kernel";

function setTarget({ content: notebook, sessionContext }: NotebookPanel, target: string | null) {
  const shared = notebook.model?.sharedModel;
  const cells = notebook.widgets
    .filter((cell) => notebook.isSelectedOrActive(cell) && cell.model.type === "code")
    .map(({ model }) => model.sharedModel);
  if (target === null) {
    for (const cell of cells) cell.updateSource(0, ...editFor(cell.getSource(), null));
    return;
  }
  const insert = (index: number, source: string) =>
    shared?.insertCell(index, { cell_type: "code", source, metadata: { trusted: true } });
  const movable = cells.filter((cell) => {
    const [own, rest] = splitOwnLines(cell.getSource());
    return !own || rest.trim();
  });
  if (!movable.length) {
    throw new Error("This cell only sets Jungle Grid up, so it stays here. Choose one with code.");
  }
  for (const cell of movable) {
    const [own, rest] = splitOwnLines(cell.getSource());
    if (own) {
      insert(shared?.cells.findIndex(({ id }) => id === cell.id) ?? 0, own);
      cell.setSource(rest);
    }
    cell.updateSource(0, ...editFor(rest, target));
  }
  const isLoaded = shared?.cells.some(
    (cell) => cell.cell_type === "code" && loadsExtension(cell.getSource()),
  );
  if (!isLoaded) insert(0, LOAD_LINE);
  // So that the cell can be run at once. Loading it twice does nothing.
  sessionContext.session?.kernel?.requestExecute({ code: LOAD_LINE, silent: true });
}

async function chooseTarget(host: Host, panel: NotebookPanel): Promise<void> {
  const { activeCell } = panel.content;
  const current = targetOf(activeCell?.model.sharedModel.getSource() ?? "");
  const runners = host.grid.machines.filter((m) => m.provider === RUNNERS && m.state !== "invited");
  const choices = new Map([
    ["", ["The default target", "%%junglegrid"]],
    ...PROVIDERS.map(({ target, label }): [string, string[]] => [target, [label, target]]),
    ...runners.map(({ name, device }): [string, string[]] => [name, [name, device ?? ""]]),
  ]);
  if (current && !choices.has(current)) choices.set(current, [current]);
  choices.set(KERNEL, ["This notebook's kernel", "no magic"]);
  await showForm(host, {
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
      setTarget(panel, target === KERNEL ? null : target);
      return Promise.resolve();
    },
  });
  // The dialog hands the focus back to the toolbar's button, which Shift+Enter would press.
  activeCell?.node.focus({ preventScroll: true });
}

export function addNotebookCommands(
  host: Host,
  notebooks: INotebookTracker,
  palette: ICommandPalette | null,
): void {
  const { commands } = host;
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
      try {
        if (panel) setTarget(panel, typeof target === "string" ? target : null);
      } catch (error) {
        reportFailure(error);
      }
    },
  });
  notebooks.activeCellChanged.connect(() => commands.notifyCommandChanged(Command.chooseTarget));

  palette?.addItem({ command: Command.chooseTarget, category: CATEGORY });
  for (const target of [...PROVIDERS.map((provider) => provider.target), null]) {
    palette?.addItem({ command: Command.setTarget, category: CATEGORY, args: { target } });
  }
}
