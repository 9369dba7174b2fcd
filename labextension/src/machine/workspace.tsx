/** Browses a workspace on a machine. Its files are only ever downloaded, never shown as pages. */

import { downloadIcon, fileIcon, folderIcon, refreshIcon } from "@jupyterlab/ui-components";
import * as React from "react";

import { route } from "../server";
import type { FileEntry, Job, WorkspaceFiles } from "../shapes";
import { useGrid, useHost } from "../ui/context";
import { count, fileName } from "../ui/format";
import { Action, Advice, ConnectionProblem, Empty, Problem } from "../ui/parts";
import { useResource } from "../ui/resource";
import { size } from "../ui/views";

const MAX_LISTED = 500;

interface Place {
  target?: string;
  job?: string;
}

interface RowProps {
  entry: FileEntry;
  place: Place;
  open: (folder: string) => void;
}

function Row({ entry: { path, is_folder: isFolder, ...entry }, place, open }: RowProps) {
  const { server } = useHost().grid;
  const [name, icon] = [path.slice(path.lastIndexOf("/") + 1), isFolder ? folderIcon : fileIcon];
  const parts = (
    <>
      <icon.react tag="span" />
      <span className="junglegrid-grow">{name}</span>
      <span className="junglegrid-note">{!isFolder && size(entry.size_bytes)}</span>
      <time className="junglegrid-note">{new Date(entry.modified * 1000).toLocaleString()}</time>
      <span>{!isFolder && <downloadIcon.react tag="span" />}</span>
    </>
  );
  const href = server.linkTo(route(["workspace", "content"], { ...place, path }));
  return (
    <li className="junglegrid-row">
      {isFolder ? (
        <button className="junglegrid-line" aria-label={`Open ${name}`} onClick={() => open(path)}>
          {parts}
        </button>
      ) : (
        <a className="junglegrid-line" aria-label={`Download ${name}`} href={href} download>
          {parts}
        </a>
      )}
    </li>
  );
}

function Trail({ folder, open }: { folder: string; open: (folder: string) => void }) {
  const names = ["workspace", ...(folder ? folder.split("/") : [])];
  return (
    <nav className="junglegrid-grow" aria-label="Folder">
      {names.map((name, at) => (
        <React.Fragment key={at}>
          <button
            className="junglegrid-link"
            onClick={() => open(names.slice(1, at + 1).join("/"))}
          >
            {name}
          </button>
          {" / "}
        </React.Fragment>
      ))}
    </nav>
  );
}

export function Workspace({ place, version }: { place: Place; version?: string }) {
  const [folder, setFolder] = React.useState("");
  const [filter, setFilter] = React.useState("");
  const [refreshes, refresh] = React.useReducer((number: number) => number + 1, 0);
  const path = route(["workspace", "files"], { ...place, path: folder });
  const { data, error, isCurrent } = useResource<WorkspaceFiles>(path, `${version} ${refreshes}`);
  const open = (next: string) => {
    setFolder(next);
    setFilter("");
  };
  const entries = (isCurrent && !error && data ? data.files : [])
    .filter((entry) => entry.path.slice(folder.length).toLowerCase().includes(filter.toLowerCase()))
    .sort((a, b) => Number(b.is_folder) - Number(a.is_folder) || a.path.localeCompare(b.path));
  return (
    <div className="junglegrid-workspace">
      <div className="junglegrid-filter">
        <Trail folder={folder} open={open} />
        <input
          aria-label="Filter files"
          placeholder="Filter"
          value={filter}
          onChange={({ target }) => setFilter(target.value)}
        />
        <Action icon={refreshIcon} label="List again" onClick={refresh} />
      </div>
      <Problem>{error && <Advice message={error} />}</Problem>
      <ul className="junglegrid-rows" aria-label="Files">
        {entries.slice(0, MAX_LISTED).map((entry) => (
          <Row key={entry.path} {...{ entry, place, open }} />
        ))}
      </ul>
      {entries.length > MAX_LISTED && (
        <Empty>Filter to see the other {count(entries.length - MAX_LISTED, "file")}.</Empty>
      )}
      {!error && !entries.length && (
        <Empty>{!isCurrent ? "Asking the machine…" : filter ? "Nothing matches." : "Empty."}</Empty>
      )}
    </div>
  );
}

function describeOwner({ session, notebook, name }: Job): string {
  if (session) return `the session ${session}`;
  return notebook?.endsWith(".ipynb") ? fileName(notebook) : `the job ${name}`;
}

/** The workspace that a machine's latest job had. */
export function MachineFiles({ id, onName }: { id: string; onName: (name: string) => void }) {
  const machine = useGrid().machines.find((machine) => machine.id === id);
  const [name, version] = [machine?.name, String(machine?.job_count)];
  React.useEffect(() => void (name && onName(`Files on ${name}`)), [name, onName]);
  // Named by its job from here on, or a newer job could change what a link downloads.
  const latest = name ? route(["workspace", "files"], { target: name }) : null;
  const jobId = useResource<WorkspaceFiles>(latest, version).data?.job_id;
  const job = useResource<Job>(jobId ? route(["jobs", jobId]) : null).data;
  return (
    <>
      <ConnectionProblem />
      {machine ? (
        <>
          <header>
            <h2>Files on {name}</h2>
            {job && (
              <div className="junglegrid-note">
                The workspace of {describeOwner(job)}, which ran there last. For another, open one
                of its jobs.
              </div>
            )}
          </header>
          <Workspace place={job ? { job: job.id } : { target: name }} version={version} />
        </>
      ) : (
        <Empty>This machine is not in use any more.</Empty>
      )}
    </>
  );
}
