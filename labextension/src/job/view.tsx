/** One job in the main area. */

import * as React from "react";

import { Command } from "../commands";
import { Workspace } from "../machine/workspace";
import { CellLink } from "../notebook/link";
import { route } from "../server";
import { hasEnded } from "../ended";
import type { Job, JobDetail } from "../shapes";
import { useGrid, useHost, useNow } from "../ui/context";
import { facts } from "../ui/format";
import { Action, ConnectionProblem, Drawn, Empty, Problem, Prose, StatusMark } from "../ui/parts";
import { useResource } from "../ui/resource";
import { Tabs } from "../ui/tabs";
import { diagnosticsText, dollars, phaseItems, progressBar } from "../ui/views";
import { cancelJob, runAgain } from "./actions";
import { Artifacts } from "./artifacts";
import { Charts } from "./charts";
import { Log } from "./log";

function Header({ job }: { job: Job }) {
  const host = useHost();
  const now = useNow(!hasEnded(job));
  const { notebook, sweep_id: sweep, price_per_hour_usd: price } = job;
  const openSweep = () => host.commands.execute(Command.openSweep, { id: sweep });
  return (
    <header>
      <div className="junglegrid-header">
        <StatusMark status={job.status} />
        <h2 title={job.name}>{job.name}</h2>
        {sweep && <Action onClick={openSweep}>Open sweep</Action>}
        {notebook?.endsWith(".ipynb") && <CellLink id={job.id} />}
        {!hasEnded(job) && (
          <Action onClick={() => cancelJob(host, job)}>
            {job.phase === "stopping" ? "Kill" : "Cancel"}
          </Action>
        )}
        {hasEnded(job) && !sweep && <Action onClick={() => runAgain(host, job)}>Run again</Action>}
      </div>
      <div role="status" className={job.status === "failed" ? "junglegrid-bad" : undefined}>
        <Prose text={job.status_message} />
      </div>
      <Drawn className="progress" draw={() => progressBar(job.progress)} />
      <Drawn tag="ol" className="phases" draw={() => phaseItems(job.phases, now)} />
      <div className="junglegrid-note junglegrid-facts">
        {facts(
          dollars(job.actual_cost_usd) + (price ? ` at ${dollars(price)}/h` : ""),
          job.machine,
          job.device,
          job.image,
          job.exit_code ? `exit code ${job.exit_code}` : null,
          new Date(job.created_at).toLocaleString(),
          job.id,
        )}
      </div>
    </header>
  );
}

function Events({ events }: Pick<JobDetail, "events">) {
  return (
    <ol className="junglegrid-entries">
      {events.map(({ id, created_at: time, level, message }) => (
        <li key={id} data-level={level}>
          <time className="junglegrid-note">{new Date(time).toLocaleTimeString()}</time>
          <span>
            <Prose text={message} />
          </span>
        </li>
      ))}
    </ol>
  );
}

function Findings({ findings }: Pick<JobDetail, "findings">) {
  if (!findings.length) {
    return <Empty>No findings. Only a job that is bound for an AMD GPU is screened.</Empty>;
  }
  return (
    <ol className="junglegrid-entries">
      {findings.map(({ severity, line, message, fix }, at) => (
        <li key={at} data-level={severity}>
          <span className="junglegrid-note">{line ? `Line ${line}` : "Request"}</span>
          <span>
            <Prose text={message} />
            <div className="junglegrid-note">
              <Prose text={fix} />
            </div>
          </span>
        </li>
      ))}
    </ol>
  );
}

export function JobView({ id, onName }: { id: string; onName: (name: string) => void }) {
  const grid = useGrid();
  const path = route(["panel", "jobs", id]);
  const { data, error } = useResource<JobDetail>(path, grid.liveJob(id)?.updated_at);
  const name = data?.job.name;
  React.useEffect(() => void (name && onName(name)), [name, onName]);
  const problems = (
    <>
      <ConnectionProblem />
      <Problem>{error}</Problem>
    </>
  );
  if (!data) return problems;

  const job = grid.latest(data.job);
  const { events, findings, diagnostics, source } = data;
  const tabs = [
    { name: "Log", content: <Log job={job} /> },
    { name: "Artifacts", badge: job.artifact_count, content: <Artifacts job={job} /> },
    { name: "Workspace", content: <Workspace place={{ job: id }} version={job.status} /> },
    { name: "Events", content: <Events events={events} /> },
    { name: "Screening", badge: findings.length, content: <Findings findings={findings} /> },
    { name: "Diagnostics", content: <pre tabIndex={0}>{diagnosticsText(diagnostics)}</pre> },
    { name: "Code", content: <pre tabIndex={0}>{source}</pre> },
  ];
  return (
    <>
      {problems}
      <Header job={job} />
      <Charts job={job} diagnostics={diagnostics} />
      <Tabs tabs={tabs} />
    </>
  );
}
