import * as React from "react";

import { Command } from "./commands";
import { useGrid, useHost } from "./ui/context";
import { count, facts } from "./ui/format";
import { gridIcon } from "./ui/icon";
import { dollars } from "./ui/views";

/** The status bar's item, which is in sight when the panel is not. */
export function Status() {
  const { commands } = useHost();
  const grid = useGrid();
  const isAlarmed = grid.unconfirmed.length > 0;
  const text = facts(
    count(grid.machineCount, "machine"),
    `${dollars(grid.dollarsPerHour)}/h`,
    isAlarmed && "may still be billing",
    grid.problem && "not connected",
  );
  return (
    <button
      title={grid.problem ?? "Show Jungle Grid's machines and jobs"}
      data-alarmed={isAlarmed}
      onClick={() => void commands.execute(Command.showPanel)}
    >
      <gridIcon.react tag="span" />
      {grid.versions.connection ? text : grid.problem && "not connected"}
    </button>
  );
}
