/** The status of a running job in a cell that has found it again. It needs no kernel. */

import type { IRenderMime } from "@jupyterlab/rendermime";
import * as React from "react";

import { Command } from "../commands";
import { hasEnded } from "../ended";
import { cancelJob } from "../job/actions";
import { type Host, useGrid, useHost, useNow, View } from "../ui/context";
import { facts } from "../ui/format";
import { Action, ConnectionProblem, Drawn } from "../ui/parts";
import { dollars, gpuRows, phaseItems, progressBar } from "../ui/views";

const MIME_TYPE = "application/vnd.junglegrid.job+json";

/** Anyone's notebook may hold this, so it is checked before it is drawn. */
type Saved = Partial<Record<"id" | "tail" | "figure", unknown>>;

function LiveStatus({ id, tail, figure }: Saved) {
  const [host, grid, now] = [useHost(), useGrid(), useNow(true)];
  const job = grid.liveJob(String(id));
  if (!job) return <div className="junglegrid-note">Looking for {String(id)}…</div>;
  const price = job.price_per_hour_usd;
  const readings = job.reading ? (grid.readings.get(job.assigned_node_id ?? "") ?? []) : [];
  return (
    <div className="junglegrid-job">
      <div className="junglegrid-header">
        <span className="junglegrid-pulse" />
        <div className="junglegrid-title" role="status">
          {job.status_message}
        </div>
        <div className="junglegrid-note">
          {facts(dollars(job.actual_cost_usd) + (price ? ` at ${dollars(price)}/h` : ""), job.id)}
        </div>
        <Action onClick={() => host.commands.execute(Command.openJob, { id: job.id })}>Open</Action>
        <Action onClick={() => cancelJob(host, job)} disabled={hasEnded(job)}>
          {job.phase === "stopping" ? "Kill" : "Cancel"}
        </Action>
      </div>
      <ConnectionProblem />
      <Drawn className="progress" draw={() => progressBar(job.progress)} />
      <Drawn tag="ol" className="phases" draw={() => phaseItems(job.phases, now)} />
      {readings.length > 0 && <Drawn className="gpus" draw={() => gpuRows(readings, null)} />}
      {typeof tail === "string" && tail && <pre className="junglegrid-tail">{tail}</pre>}
      {typeof figure === "string" && figure.startsWith("data:image/") && (
        <img className="junglegrid-figure" alt="The job's latest figure" src={figure} />
      )}
    </div>
  );
}

class Renderer extends View implements IRenderMime.IRenderer {
  renderModel({ data }: IRenderMime.IMimeModel): Promise<void> {
    const { id, tail, figure } = (data[MIME_TYPE] ?? {}) as Saved;
    this.content = <LiveStatus {...{ id, tail, figure }} />;
    this.update();
    return Promise.resolve();
  }
}

export function liveStatusFactory(host: Host): IRenderMime.IRendererFactory {
  return {
    safe: true,
    mimeTypes: [MIME_TYPE],
    defaultRank: 0,
    createRenderer: () => new Renderer(host, null, "live"),
  };
}
