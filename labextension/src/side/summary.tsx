import * as React from "react";

import type { Cluster, Machine } from "../shapes";
import { useGrid } from "../ui/context";
import { Advice, ConnectionProblem } from "../ui/parts";
import { dollars } from "../ui/views";

/** Say how to find something in its provider's console, which has its own name for it. */
function WhereToDelete({ item }: { item: Machine | Cluster }) {
  const { console_name: name = item.name, console_url: url } = item as Machine;
  const place = "the provider's console";
  return (
    <p>
      If this stays, delete <code>{name}</code>
      {item.provider_id ? ` (id ${item.provider_id})` : ""} in{" "}
      {url ? (
        <a href={url} target="_blank" rel="noreferrer">
          {place}
        </a>
      ) : (
        place
      )}
      .
    </p>
  );
}

/** What is running, how busy its GPUs are, and what it costs. */
export function Summary() {
  const grid = useGrid();
  const uses = [...grid.readings.values()]
    .flatMap((readings) => readings[readings.length - 1].gpus)
    .flatMap((gpu) => gpu.utilization_percent ?? []);
  const use = uses.reduce((sum, percent) => sum + percent, 0) / uses.length;
  const figures = [
    [grid.jobCount.toLocaleString("en"), grid.jobCount === 1 ? "active job" : "active jobs"],
    [
      uses.length ? `${Math.round(use)}%` : "–",
      uses.length > 1 ? `of ${uses.length} GPUs` : "GPU use",
    ],
    [dollars(grid.dollarsPerHour), "an hour"],
  ];
  return (
    <>
      <dl className="junglegrid-figures" data-stale={Boolean(grid.problem)}>
        {figures.map(([figure, label], at) => (
          <div key={at}>
            <dt>{label}</dt>
            <dd>{grid.versions.connection ? figure : "–"}</dd>
          </div>
        ))}
      </dl>
      {grid.unconfirmed.length > 0 && (
        <div className="junglegrid-alarm" role="alert">
          <b>{grid.unconfirmed.join(", ")} may still be billing.</b> The provider has not confirmed
          the deletion. We keep trying.
          {grid.bills
            .filter((item) => grid.isOverdue(item))
            .map((item) => (
              <WhereToDelete key={item.id} item={item} />
            ))}
          {grid.orphans.length > 0 && <p>If this stays, use the provider&apos;s console.</p>}
        </div>
      )}
      {grid.strangers.map((sentence) => (
        <div key={sentence} className="junglegrid-problem" role="status">
          <Advice message={sentence} />
        </div>
      ))}
      {grid.tightBudgets.map(({ period, warning = "" }) => (
        <div key={period} className="junglegrid-problem" role="status">
          <Advice message={warning} />
        </div>
      ))}
      <ConnectionProblem />
    </>
  );
}
