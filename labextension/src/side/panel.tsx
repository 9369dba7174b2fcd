/** The side panel: a summary that is always in sight, over four sections. */

import {
  addIcon,
  caretDownIcon,
  caretRightIcon,
  refreshIcon,
  settingsIcon,
} from "@jupyterlab/ui-components";
import * as React from "react";

import { Command } from "../commands";
import { type Host, useGrid, useHost, View } from "../ui/context";
import { gridIcon } from "../ui/icon";
import { Action } from "../ui/parts";
import { dollars } from "../ui/views";
import { Jobs } from "./jobs";
import { Machines } from "./machines";
import { Providers } from "./providers";
import { Spending } from "./spending";
import { Summary } from "./summary";

interface SectionProps extends React.PropsWithChildren {
  title: string;
  actions?: React.ReactNode;
  isOpen: boolean;
  toggle: () => void;
}

/** As tall as what it holds. Lab's accordion has fixed shares, which would cut machines off. */
function Section({ title, actions, isOpen, toggle, children }: SectionProps) {
  const caret = isOpen ? caretDownIcon : caretRightIcon;
  return (
    <section className="junglegrid-section" aria-label={title} data-open={isOpen}>
      <header>
        <h2>
          <button aria-expanded={isOpen} onClick={toggle}>
            <caret.react tag="span" />
            {title}
          </button>
        </h2>
        {actions}
      </header>
      {isOpen && <div>{children}</div>}
    </section>
  );
}

function SpentInAll() {
  const { spending } = useGrid();
  return spending && <span className="junglegrid-note">{dollars(spending.total_usd)} in all</span>;
}

function Content() {
  const { grid, commands } = useHost();
  // Checking providers calls their APIs, so that waits until someone looks.
  const [open, setOpen] = React.useState({
    Machines: true,
    Jobs: true,
    Spending: false,
    Providers: false,
  });
  const section = (title: keyof typeof open) => {
    // The two long lists take turns, since a laptop's screen has room for one.
    const jobs = title === "Spending" && { Jobs: open.Spending };
    const toggle = () => setOpen({ ...open, ...jobs, [title]: !open[title] });
    return { title, isOpen: open[title], toggle };
  };
  const start = () => commands.execute(Command.startMachine);
  const configure = () => commands.execute(Command.configure);
  const providerActions = (
    <>
      <Action icon={refreshIcon} label="Check again" onClick={() => grid.askProvidersAgain()} />
      <Action icon={settingsIcon} label="Limits and defaults" onClick={configure} />
    </>
  );
  return (
    <>
      <Summary />
      <Section
        {...section("Machines")}
        actions={<Action icon={addIcon} label="New machine" onClick={start} />}
      >
        <Machines />
      </Section>
      <Section {...section("Jobs")}>
        <Jobs />
      </Section>
      <Section {...section("Spending")} actions={<SpentInAll />}>
        <Spending />
      </Section>
      <Section {...section("Providers")} actions={providerActions}>
        <Providers />
      </Section>
    </>
  );
}

export class GridPanel extends View {
  constructor(host: Host) {
    super(host, <Content />, "panel");
    this.id = "junglegrid-panel";
    this.title.icon = gridIcon;
    this.title.caption = "Jungle Grid";
  }

  protected onActivateRequest(): void {
    this.node.querySelector("button")?.focus();
  }
}
