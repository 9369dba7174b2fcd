/** Opens a JupyterLab terminal, and types `junglegrid shell` into it as its user would. */

import type { MainAreaWidget } from "@jupyterlab/apputils";
import { PageConfig } from "@jupyterlab/coreutils";
import type { Terminal } from "@jupyterlab/services";
import type { Widget } from "@lumino/widgets";

import type { Machine } from "../shapes";
import type { Host } from "../ui/context";

const NEW_TERMINAL = "terminal:create-new";

type TerminalTab = MainAreaWidget<Widget & { session: Terminal.ITerminalConnection }>;

/** A server may have its terminals switched off. */
export function hasTerminals({ commands }: Host): boolean {
  return commands.hasCommand(NEW_TERMINAL);
}

export async function openShell({ commands }: Host, machine: Machine): Promise<void> {
  // Shells disagree on quoting, so a name that would need any gives way to the id.
  const target = /^\w[\w.-]*$/.test(machine.name) ? machine.name : machine.id;
  const tab = (await commands.execute(NEW_TERMINAL)) as TerminalTab;
  const line = `${PageConfig.getOption("junglegridProgram")} shell -t ${target}\r`;
  tab.content.session.send({ type: "stdin", content: [line] });
}
