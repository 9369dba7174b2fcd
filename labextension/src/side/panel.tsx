/** The side panel: a summary that is always in sight, over three sections. */

import {
  addIcon,
  PanelWithToolbar,
  refreshIcon,
  settingsIcon,
  SidePanel,
  ToolbarButton,
} from "@jupyterlab/ui-components";
import type { AccordionPanel } from "@lumino/widgets";
import * as React from "react";

import { Command } from "../commands";
import { type Host, View } from "../ui/context";
import { gridIcon } from "../ui/icon";
import { Jobs } from "./jobs";
import { Machines } from "./machines";
import { Providers } from "./providers";
import { Summary } from "./summary";

export class GridPanel extends SidePanel {
  constructor(private readonly host: Host) {
    super();
    this.id = "junglegrid-panel";
    this.title.icon = gridIcon;
    this.title.caption = "Jungle Grid";
    this.addClass("junglegrid-panel");
    this.header.addWidget(new View(host, <Summary />, "overview"));

    const run = (command: string) => () => void host.commands.execute(command);
    this.addSection("Machines", <Machines />, [
      { icon: addIcon, tooltip: "Start a machine", onClick: run(Command.startMachine) },
    ]);
    this.addSection("Jobs", <Jobs />, []);
    this.addSection("Providers", <Providers />, [
      { icon: refreshIcon, tooltip: "Check again", onClick: () => host.grid.noteNewSettings() },
      { icon: settingsIcon, tooltip: "Limits and defaults", onClick: run(Command.configure) },
    ]);
    const accordion = this.content as AccordionPanel;
    accordion.setRelativeSizes([2, 3, 3]);
    // Checking providers calls their APIs, so it waits until someone looks.
    accordion.collapse(2);
  }

  protected onActivateRequest(): void {
    this.node.querySelector<HTMLElement>(".lm-AccordionPanel-title")?.focus();
  }

  private addSection(
    label: string,
    content: React.ReactNode,
    buttons: ConstructorParameters<typeof ToolbarButton>[0][],
  ): void {
    const section = new PanelWithToolbar();
    section.title.label = label;
    section.addWidget(new View(this.host, content, "section"));
    for (const button of buttons) {
      section.toolbar.addItem(button?.tooltip ?? "", new ToolbarButton(button));
    }
    this.addWidget(section);
  }
}
