/** The plugin, which puts the parts into JupyterLab or Jupyter Notebook. */

import {
  ILabShell,
  ILayoutRestorer,
  type JupyterFrontEnd,
  type JupyterFrontEndPlugin,
} from "@jupyterlab/application";
import { ICommandPalette } from "@jupyterlab/apputils";
import { INotebookTracker } from "@jupyterlab/notebook";
import { IRenderMimeRegistry } from "@jupyterlab/rendermime";
import { IStatusBar } from "@jupyterlab/statusbar";
import * as React from "react";

import { CATEGORY, Command } from "./commands";
import { addRunner, inviteRunner } from "./dialogs/runners";
import { configure } from "./dialogs/settings";
import { startMachine } from "./dialogs/start";
import { Grid } from "./grid";
import { addOpener } from "./job/opener";
import { SweepView } from "./job/sweep";
import { JobView } from "./job/view";
import { MachineFiles } from "./machine/workspace";
import { addNotebookCommands } from "./notebook/commands";
import { closeDeadQuestions } from "./notebook/input";
import { liveStatusFactory } from "./notebook/live";
import { addTargetPickers } from "./notebook/picker";
import { Recovery } from "./notebook/recovery";
import { Notifier } from "./notifications";
import { Server } from "./server";
import { GridPanel } from "./side/panel";
import { Status } from "./status";
import { type Host, View } from "./ui/context";
import { reportFailure } from "./ui/parts";

function activate(
  app: JupyterFrontEnd,
  labShell: ILabShell | null,
  restorer: ILayoutRestorer | null,
  palette: ICommandPalette | null,
  notebooks: INotebookTracker | null,
  statusBar: IStatusBar | null,
  renderers: IRenderMimeRegistry | null,
): void {
  const { commands, shell } = app;
  const grid = new Grid(new Server(app.serviceManager.serverSettings));
  const host: Host = { grid, commands, notebooks, contents: app.serviceManager.contents };

  const panel = new GridPanel(host);
  shell.add(panel, "left", { rank: 250 });
  restorer?.add(panel, panel.id);
  grid.changed.connect(() => {
    panel.title.className = grid.unconfirmed.length ? "junglegrid-alarmed-tab" : "";
  });
  statusBar?.registerStatusItem("junglegrid", {
    item: new View(host, <Status />, "status"),
    align: "left",
    rank: 100,
  });

  const add = (command: string, label: string, execute: (provider: string | null) => unknown) => {
    commands.addCommand(command, {
      label,
      execute: ({ provider }) =>
        Promise.resolve(execute((provider as string | undefined) ?? null)).catch(reportFailure),
    });
    palette?.addItem({ command, category: CATEGORY });
  };
  add(Command.showPanel, "Show Machines and Jobs", () => shell.activateById(panel.id));
  add(Command.startMachine, "Start a Machine…", () => startMachine(host));
  add(Command.addRunner, "Add a Runner by Its Address…", () => addRunner(host));
  add(Command.inviteRunner, "Invite a Runner…", () => inviteRunner(host));
  add(Command.configure, "Limits and Defaults…", (provider) => configure(host, provider));
  if (notebooks) {
    addNotebookCommands(host, notebooks, palette);
    addTargetPickers(host, notebooks);
    closeDeadQuestions(notebooks);
    renderers?.addFactory(liveStatusFactory(host));
    new Recovery(grid, notebooks);
  }

  // Jupyter Notebook's main area holds its one document and nothing else.
  const area = labShell ? "main" : "right";
  for (const kind of [
    { command: Command.openJob, label: "Open Job", Content: JobView },
    { command: Command.openSweep, label: "Open Sweep", Content: SweepView },
    { command: Command.openFiles, label: "Open a Machine's Files", Content: MachineFiles },
  ]) {
    addOpener(app, host, restorer, area, kind);
  }

  new Notifier(host);
  grid.connect();
}

const plugin: JupyterFrontEndPlugin<void> = {
  id: "jupyter-junglegrid:plugin",
  description: "Shows jupyter_junglegrid's machines, jobs and costs.",
  autoStart: true,
  optional: [
    ILabShell,
    ILayoutRestorer,
    ICommandPalette,
    INotebookTracker,
    IStatusBar,
    IRenderMimeRegistry,
  ],
  activate,
};

export default plugin;
