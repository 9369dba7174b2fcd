import { closeIcon, folderIcon, terminalIcon } from "@jupyterlab/ui-components";
import * as React from "react";

import { Command } from "../commands";
import {
  deleteCluster,
  describeRunnerLeft,
  extendMachine,
  forgetMachine,
  stopMachine,
} from "../dialogs/machines";
import { hasTerminals, openShell } from "../machine/shell";
import type { Cluster, Machine } from "../shapes";
import { labelOf, RUNNERS } from "../targets";
import { useGrid, useHost, useNow } from "../ui/context";
import { count, countdown, describeEnd, facts, nextDeadline } from "../ui/format";
import { Action, Advice, Dot, Drawn, Empty, type Tone } from "../ui/parts";
import { chart, dollars, type Gpu, GPU_USE, type Reading, VRAM } from "../ui/views";

/** Fold a machine's GPUs into one, with their mean use and all of their memory. */
function asOne({ time, gpus }: Reading): Reading {
  const total = (name: Exclude<keyof Gpu, "name">, parts = 1) => {
    const values = gpus.flatMap((gpu) => gpu[name] ?? []);
    const isWhole = values.length > 0 && values.length === gpus.length;
    return isWhole ? values.reduce((sum, value) => sum + value) / parts : null;
  };
  const gpu = {
    utilization_percent: total("utilization_percent", gpus.length),
    vram_percent: total("vram_percent", gpus.length),
    vram_used_bytes: total("vram_used_bytes"),
    vram_total_bytes: total("vram_total_bytes"),
  };
  return { time, gpus: [gpu] };
}

function stateOf(machine: Machine, isOverdue: boolean): [Tone, string] {
  if (isOverdue) return ["bad", "releasing"];
  if (machine.state === "offline") return ["warning", "offline"];
  if (machine.state !== "ready") return ["waiting", machine.state];
  return machine.job_count ? ["busy", count(machine.job_count, "job")] : ["good", "idle"];
}

function deadlineOf(machine: Machine, now: number): string | null {
  if (machine.expires_at) return `Expires in ${countdown(machine.expires_at, now)}`;
  const deadline = nextDeadline(machine);
  if (!deadline) return null;
  const time = countdown(deadline, now);
  return deadline === machine.idle_until ? `Stops in ${time}` : `${time} left`;
}

function Spending({ item }: { item: Machine | Cluster }) {
  const { grid } = useHost();
  return (
    <>
      <div className="junglegrid-line">
        <span className="junglegrid-grow">
          <b>{dollars(item.cost_usd ?? 0)}</b> so far
        </span>
        <span>{dollars(item.price_per_hour_usd ?? 0)}/h</span>
      </div>
      {grid.isOverdue(item) && <b className="junglegrid-bad">May still be billing</b>}
    </>
  );
}

function Doors({ machine }: { machine: Machine }) {
  const host = useHost();
  const browse = () => host.commands.execute(Command.openFiles, { id: machine.id });
  return (
    <>
      {hasTerminals(host) && (
        <Action icon={terminalIcon} label="Open a shell" onClick={() => openShell(host, machine)} />
      )}
      <Action icon={folderIcon} label="Browse its files" onClick={browse} />
    </>
  );
}

type HeadingProps = React.PropsWithChildren<{ name: string; tone: Tone; state: string }>;

function Heading({ name, tone, state, children }: HeadingProps) {
  return (
    <div className="junglegrid-line">
      <Dot tone={tone} />
      <b className="junglegrid-grow" title={name}>
        {name}
      </b>
      <span className="junglegrid-note">{state}</span>
      {children}
    </div>
  );
}

function MachineCard({ machine }: { machine: Machine }) {
  const host = useHost();
  const now = useNow(Boolean(machine.ends_at ?? machine.expires_at));
  const readings = host.grid.readings.get(machine.id)?.map(asOne);
  const isOverdue = host.grid.isOverdue(machine);
  const [tone, state] = stateOf(machine, isOverdue);
  const offered = machine.gpu_model && `${machine.gpu_count} × ${machine.gpu_model}`;
  const isReleasing = machine.state === "releasing";
  const isUnused = !machine.job_count && !["releasing", "invited", "offline"].includes(state);
  return (
    <li className="junglegrid-card" aria-label={machine.name} data-tone={tone}>
      <Heading name={machine.name} tone={tone} state={state}>
        {machine.state === "ready" && <Doors machine={machine} />}
      </Heading>
      <div className="junglegrid-note">
        {facts(
          offered ?? machine.device ?? labelOf(machine.provider),
          machine.region,
          machine.is_spot && "spot",
        )}
      </div>
      {isUnused && (
        <div className="junglegrid-note">
          Use it with <code>%%junglegrid -t {machine.name}</code>
        </div>
      )}
      {readings && (
        <Drawn
          className="charts"
          version={String(readings.at(-1)?.time)}
          draw={() => [GPU_USE, VRAM].map((m) => chart(m, readings, 0))}
        />
      )}
      {machine.is_billed && <Spending item={machine} />}
      {machine.problem && <Advice {...machine.problem} />}
      {machine.status_message && (
        <div className="junglegrid-note">
          <Advice message={machine.status_message} />
        </div>
      )}
      <div className="junglegrid-line">
        <span className="junglegrid-grow junglegrid-note" role="timer">
          {deadlineOf(machine, now)}
        </span>
        {machine.ends_at && !isReleasing && (
          <Action onClick={() => extendMachine(host, machine)}>Extend</Action>
        )}
        {!isReleasing && (
          <Action onClick={() => stopMachine(host, machine)}>
            {machine.provider === RUNNERS ? "Remove" : "Stop"}
          </Action>
        )}
        {isOverdue && <Action onClick={() => forgetMachine(host, machine)}>I deleted it</Action>}
      </div>
    </li>
  );
}

function ClusterCard({ cluster }: { cluster: Cluster }) {
  const host = useHost();
  const now = useNow(Boolean(cluster.ends_at));
  const isUp = cluster.state === "ready";
  const tone = host.grid.isOverdue(cluster) ? "bad" : isUp ? "good" : "waiting";
  return (
    <li className="junglegrid-card" aria-label={cluster.name} data-tone={tone}>
      <Heading name={cluster.name} tone={tone} state={cluster.state} />
      <div className="junglegrid-note">
        {facts(`Cluster of ${cluster.node_count} × ${cluster.size}`, cluster.region)}
      </div>
      <Spending item={cluster} />
      {cluster.ends_at && cluster.state !== "releasing" && (
        <div className="junglegrid-note" role="timer">
          {countdown(cluster.ends_at, now)} left
        </div>
      )}
      <div className="junglegrid-line">
        <span className="junglegrid-grow" />
        <Action onClick={() => deleteCluster(host, cluster)}>Take down</Action>
      </div>
    </li>
  );
}

function Departure({ machine }: { machine: Machine }) {
  const { grid } = useHost();
  const fix = machine.problem
    ? describeRunnerLeft(machine)
    : `It cost ${dollars(machine.cost_usd ?? 0)}.`;
  return (
    <li className="junglegrid-departure" aria-label={`The end of ${machine.name}`}>
      <Advice message={describeEnd(machine)} fix={machine.is_billed === false ? "" : fix} />
      <Action icon={closeIcon} label="Dismiss" onClick={() => grid.dismiss(machine)} />
    </li>
  );
}

export function Machines() {
  const { departures } = useGrid();
  return (
    <>
      <ul>
        {departures.map((machine) => (
          <Departure key={machine.id} machine={machine} />
        ))}
      </ul>
      <Cards />
    </>
  );
}

function Cards() {
  const { commands } = useHost();
  const { machines, clusters, versions } = useGrid();
  if (!versions.connection) return null;
  if (!machines.length && !clusters.length) {
    return (
      <Empty>
        <p>No machine is in use. A cell starts one when it needs it, or you can:</p>
        <div className="junglegrid-actions">
          <Action onClick={() => commands.execute(Command.startMachine)}>Start a machine</Action>
          <Action onClick={() => commands.execute(Command.addRunner)}>Add a runner</Action>
        </div>
      </Empty>
    );
  }
  // What costs money comes first, and before that what should no longer.
  const rank = (machine: Machine) => Number(machine.may_still_be_billing ?? -1);
  return (
    <ul className="junglegrid-cards" aria-label="Machines">
      {clusters.map((cluster) => (
        <ClusterCard key={cluster.name} cluster={cluster} />
      ))}
      {[...machines]
        .sort((a, b) => rank(b) - rank(a))
        .map((machine) => (
          <MachineCard key={machine.id} machine={machine} />
        ))}
    </ul>
  );
}
