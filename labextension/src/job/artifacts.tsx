import { downloadIcon } from "@jupyterlab/ui-components";
import * as React from "react";

import { route } from "../server";
import { type Artifact, type Job } from "../shapes";
import { useHost } from "../ui/context";
import { count } from "../ui/format";
import { Empty, Problem } from "../ui/parts";
import { useResource } from "../ui/resource";
import { size } from "../ui/views";
import { Preview } from "./preview";

const MAX_LISTED = 500;

export function Artifacts({ job }: { job: Job }) {
  const { server } = useHost().grid;
  const [chosenName, setChosenName] = React.useState("");
  const [filter, setFilter] = React.useState("");
  const version = `${job.status} ${job.artifact_revision}`;
  const path = route(["jobs", job.id, "artifacts"]);
  const { data, error } = useResource<{ artifacts: Artifact[] }>(path, version);
  if (!data) return <Problem>{error}</Problem>;
  if (!data.artifacts.length) {
    return (
      <Empty>
        <p>
          No artifacts. What a job writes under <code>artifacts/</code> shows up here.
        </p>
      </Empty>
    );
  }
  const wanted = filter.toLowerCase();
  const artifacts = data.artifacts.filter(({ filename }) =>
    filename.toLowerCase().includes(wanted),
  );
  const chosen = data.artifacts.find(
    ({ filename, status }) => filename === chosenName && status === "ready",
  );
  const pathOf = ({ id }: Artifact) => route(["jobs", job.id, "artifacts", id, "content"]);
  return (
    <div className="junglegrid-artifacts">
      <div>
        <Problem>{error}</Problem>
        {data.artifacts.length > 10 && (
          <div className="junglegrid-filter">
            <input
              aria-label="Filter artifacts"
              placeholder="Filter"
              onChange={({ target }) => setFilter(target.value)}
            />
          </div>
        )}
        <ul className="junglegrid-rows" aria-label="Artifacts">
          {artifacts.slice(0, MAX_LISTED).map((artifact) => (
            <li key={artifact.id} className="junglegrid-row" aria-current={artifact === chosen}>
              <button
                className="junglegrid-line"
                title={artifact.filename}
                disabled={artifact.status !== "ready"}
                onClick={() => setChosenName(artifact.filename)}
              >
                <span className="junglegrid-grow">{artifact.filename}</span>
                <span className="junglegrid-note">
                  {artifact.status === "ready" ? size(artifact.size_bytes) : artifact.status}
                </span>
              </button>
              {artifact.status === "ready" && (
                <a
                  className="junglegrid-icon-button"
                  href={server.linkTo(pathOf(artifact))}
                  aria-label={`Download ${artifact.filename}`}
                  title="Download"
                  download
                >
                  <downloadIcon.react tag="span" />
                </a>
              )}
            </li>
          ))}
        </ul>
        {artifacts.length > MAX_LISTED && (
          <Empty>Filter to see the other {count(artifacts.length - MAX_LISTED, "file")}.</Empty>
        )}
      </div>
      <section aria-label="Preview">
        {chosen ? (
          <Preview key={chosen.id + chosen.sha256} artifact={chosen} path={pathOf(chosen)} />
        ) : (
          <Empty>Choose a file to preview it.</Empty>
        )}
      </section>
    </div>
  );
}
