/** Opens each job, sweep or machine in a tab of its own, which a reload of the page brings back. */

import type { ILayoutRestorer, JupyterFrontEnd } from "@jupyterlab/application";
import { MainAreaWidget, WidgetTracker } from "@jupyterlab/apputils";
import * as React from "react";

import { type Host, View } from "../ui/context";
import { gridIcon } from "../ui/icon";

const MAX_LABEL_CHARS = 40;

interface Kind {
  command: string;
  label: string;
  Content: React.ComponentType<{ id: string; onName: (name: string) => void }>;
}

export function addOpener(
  { shell }: JupyterFrontEnd,
  host: Host,
  restorer: ILayoutRestorer | null,
  area: "main" | "right",
  { command, label, Content }: Kind,
): void {
  const tracker = new WidgetTracker<MainAreaWidget>({ namespace: command.replace(":", "-") });
  const create = (id: string) => {
    const rename = (name: string) => {
      tab.title.label = name.length > MAX_LABEL_CHARS ? `${name.slice(0, MAX_LABEL_CHARS)}…` : name;
    };
    const content = new View(host, <Content id={id} onName={rename} />, "main");
    const tab = new MainAreaWidget({ content });
    tab.toolbar.hide();
    tab.id = id;
    Object.assign(tab.title, { label: id, caption: id, icon: gridIcon });
    // A side area has no way to close a tab, so it holds only the latest.
    if (area !== "main") tracker.forEach((earlier) => earlier.dispose());
    shell.add(tab, area);
    void tracker.add(tab);
    return tab;
  };
  host.commands.addCommand(command, {
    label,
    execute: ({ id }) => {
      if (typeof id !== "string") throw new Error(`${command} needs an id.`);
      shell.activateById((tracker.find((tab) => tab.id === id) ?? create(id)).id);
    },
  });
  void restorer?.restore(tracker, { command, args: ({ id }) => ({ id }), name: ({ id }) => id });
}
