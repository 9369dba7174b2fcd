import * as React from "react";

import { Command } from "./commands";
import { useGrid, useHost } from "./ui/context";
import { budgetShare, count, facts } from "./ui/format";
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
    grid.spending?.total_usd ? `${dollars(grid.spending.today_usd)} today` : null,
    ...grid.tightBudgets.map(budgetShare),
    isAlarmed && "may still be billing",
    grid.problem && "not connected",
  );
  return (
    <button
      title={grid.problem ?? "Show Jungle Grid's machines and jobs"}
      data-alarmed={isAlarmed}
      data-warned={!isAlarmed && grid.tightBudgets.length > 0}
      onClick={() => void commands.execute(Command.showPanel)}
    >
      <gridIcon.react tag="span" />
      {grid.versions.connection ? text : grid.problem && "not connected"}
    </button>
  );
}
