/** A sweep in the main area: one table, with a row for each trial. */

import * as React from "react";

import { Command } from "../commands";
import { CellLink } from "../notebook/link";
import { route } from "../server";
import { hasEnded } from "../ended";
import type { Scalar, Sweep, Trial } from "../shapes";
import { useGrid, useHost } from "../ui/context";
import { count, facts, sweepProgress } from "../ui/format";
import { Action, ConnectionProblem, Problem, StatusMark } from "../ui/parts";
import { useResource } from "../ui/resource";
import { dollars, duration } from "../ui/views";
import { cancelSweep } from "./actions";

type Detail = Sweep & { trials: Trial[] };

interface Column {
  name: string;
  value: (trial: Trial) => Scalar | undefined;
  draw?: (trial: Trial) => React.ReactNode;
}

function show(value: Scalar | undefined): string {
  const isFraction = typeof value === "number" && !Number.isInteger(value);
  return String(isFraction ? Number(value.toPrecision(5)) : (value ?? ""));
}

/** Order two cells. An empty one comes last whichever way the column is sorted. */
function compare(a: Scalar | undefined, b: Scalar | undefined, direction: number): number {
  if (a == null || b == null) return Number(a == null) - Number(b == null);
  if (typeof a === "number" && typeof b === "number") return direction * (a - b);
  return direction * String(a).localeCompare(String(b), undefined, { numeric: true });
}

function TrialLink({ trial: { number, job_id: id } }: { trial: Trial }) {
  const { commands } = useHost();
  if (!id) return <>{number}</>;
  return (
    <button
      className="junglegrid-link"
      aria-label={`Open trial ${number}`}
      onClick={() => void commands.execute(Command.openJob, { id })}
    >
      {number}
    </button>
  );
}

function columnsOf(sweep: Sweep): Column[] {
  const status = (trial: Trial) => (
    <span className="junglegrid-line" title={trial.status_message}>
      <StatusMark status={trial.status} />
      <span className="junglegrid-grow">
        {(trial.status === "failed" && trial.status_message) || trial.status}
      </span>
    </span>
  );
  return [
    { name: "Trial", value: (trial) => trial.number, draw: (trial) => <TrialLink trial={trial} /> },
    ...sweep.parameters.map((name) => ({ name, value: (trial: Trial) => trial.parameters[name] })),
    ...sweep.outputs.map((name) => ({ name, value: (trial: Trial) => trial.values?.[name] })),
    { name: "Status", value: (trial) => trial.status, draw: status },
    { name: "Machine", value: (trial) => trial.machine },
    {
      name: "Time",
      value: (trial) => trial.run_seconds,
      draw: ({ run_seconds: seconds }) => seconds != null && duration(seconds),
    },
    {
      name: "Cost",
      value: (trial) => trial.cost_usd,
      draw: ({ cost_usd: usd }) => usd != null && dollars(usd),
    },
  ];
}

function Table({ sweep }: { sweep: Detail }) {
  const [{ by, direction }, setOrder] = React.useState({ by: 0, direction: 1 });
  const columns = columnsOf(sweep);
  const { value } = columns[by];
  const trials = [...sweep.trials].sort((a, b) => compare(value(a), value(b), direction));
  const order = direction > 0 ? "ascending" : "descending";
  return (
    <table className="junglegrid-table" aria-label="Trials">
      <thead>
        <tr>
          {columns.map(({ name }, at) => (
            <th key={at} aria-sort={at === by ? order : undefined}>
              <button onClick={() => setOrder({ by: at, direction: at === by ? -direction : 1 })}>
                {name}
              </button>
            </th>
          ))}
        </tr>
      </thead>
      <tbody>
        {trials.map((trial) => (
          <tr key={trial.number}>
            {columns.map(({ value, draw }, at) => (
              <td key={at}>{draw ? draw(trial) : show(value(trial))}</td>
            ))}
          </tr>
        ))}
      </tbody>
    </table>
  );
}

function Header({ sweep }: { sweep: Detail }) {
  const host = useHost();
  const { notebook, budget_usd: budget } = sweep;
  const trials = sweep.trials.filter((trial) => hasEnded(trial) && trial.status !== "completed");
  const retry = () =>
    host.grid.server.post(route(["sweeps", sweep.id, "retry"]), {
      trials: trials.map(({ number }) => number),
    });
  return (
    <header>
      <div className="junglegrid-header">
        <StatusMark status={sweep.status} />
        <h2 title={sweep.name}>{sweep.name}</h2>
        {notebook?.endsWith(".ipynb") && <CellLink id={sweep.id} />}
        {trials.length > 0 && (
          <Action onClick={retry}>Retry {count(trials.length, "trial")}</Action>
        )}
        {!hasEnded(sweep) && <Action onClick={() => cancelSweep(host, sweep)}>Cancel</Action>}
      </div>
      <div role="status">{sweepProgress(sweep)}.</div>
      <div className="junglegrid-note junglegrid-facts">
        {facts(
          dollars(sweep.cost_usd ?? 0) + (budget ? ` of ${dollars(budget)}` : ""),
          new Date(sweep.created_at).toLocaleString(),
          sweep.id,
        )}
      </div>
    </header>
  );
}

export function SweepView({ id, onName }: { id: string; onName: (name: string) => void }) {
  const { data, error } = useResource<Detail>(route(["sweeps", id]), useGrid().versions.sweeps);
  const name = data?.name;
  React.useEffect(() => void (name && onName(name)), [name, onName]);
  return (
    <>
      <ConnectionProblem />
      <Problem>{error}</Problem>
      {data && <Header sweep={data} />}
      <div className="junglegrid-tab">{data && <Table sweep={data} />}</div>
    </>
  );
}
