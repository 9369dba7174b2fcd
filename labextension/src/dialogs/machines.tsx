/** Extending and stopping machines. The price is always shown first. */

import * as React from "react";

import { RefusalError, route, type Server } from "../server";
import type { Cluster, Machine } from "../shapes";
import { labelOf, RUNNERS } from "../targets";
import { inPanelTerms } from "../ui/advice";
import type { Host } from "../ui/context";
import { count } from "../ui/format";
import { dollars } from "../ui/views";
import { Choice, confirm, showForm } from "./form";

const EXTENSIONS = { "15 minutes": 900, "1 hour": 3600, "4 hours": 14_400, "12 hours": 43_200 };

export function extendBy({ grid }: Host, machine: Machine, seconds: number): Promise<unknown> {
  return grid.server.post(route(["machines", machine.id, "extend"]), { seconds });
}

export function extendMachine(host: Host, machine: Machine): Promise<void> {
  const price = machine.price_per_hour_usd;
  const choices = Object.entries(EXTENSIONS).map(([label, seconds], at) => (
    <Choice
      key={label}
      name="seconds"
      value={seconds}
      defaultChecked={at === 0}
      label={label}
      price={price ? `up to ${dollars((price * seconds) / 3600)} more` : ""}
    />
  ));
  return showForm(host, {
    title: `Keep ${machine.name} longer`,
    fields: (
      <>
        <p>Both its idle deadline and the end of its lifetime move by:</p>
        <div role="radiogroup" aria-label="Extension" className="junglegrid-choices">
          {choices}
        </div>
      </>
    ),
    accept: "Extend",
    submit: ({ seconds }) => extendBy(host, machine, Number(seconds)),
  });
}

/** Say what becomes of our runner on a borrowed machine that is removed while out of reach. */
export function describeRunnerLeft({ folder }: Machine): string {
  return folder
    ? `It is out of reach, so our runner is left running there. To stop it, delete ${folder} there.`
    : "It is offline, so our runner is left running there until it next reaches this server.";
}

function describeSessionsFate({ provider, device, state }: Machine): string {
  if (!device) return "It has not started yet, so nothing of yours is on it.";
  if (provider === RUNNERS || provider === "local") {
    return "The variables in its sessions will be lost.";
  }
  return state === "offline"
    ? "It is offline, so its sessions are saved only if it is back within JUNGLEGRID_SAVE_TIMEOUT."
    : "Its sessions are saved first, for as long as JUNGLEGRID_SAVE_TIMEOUT allows.";
}

export async function stopMachine({ grid }: Host, { id }: Machine): Promise<void> {
  // Its card may be a moment behind, and the answer to this question cannot be taken back.
  const machine = await grid.server.get<Machine>(route(["panel", "machines", id]));
  if (machine.state === "released") return;
  const isBorrowed = machine.provider === RUNNERS;
  const action = isBorrowed ? "Remove" : "Stop";
  const loss = [
    machine.job_count ? `Its ${count(machine.job_count, "job")} will be cancelled.` : "",
    describeSessionsFate(machine),
    isBorrowed ? "The machine itself keeps running." : "",
    isBorrowed && machine.state === "offline" ? describeRunnerLeft(machine) : "",
  ];
  const isEmpty = machine.state === "invited";
  if (!isEmpty && !(await confirm(`${action} ${machine.name}?`, loss.join(" "), action))) return;
  if (isBorrowed) await removeRunner(grid.server, machine);
  else await grid.server.post(route(["machines", machine.id, "down"]));
}

/** The orchestrator knows what exists only there, so it is asked without force first. */
async function removeRunner(server: Server, { id, name }: Machine): Promise<void> {
  try {
    await server.delete(route(["machines", id]));
  } catch (error) {
    if (!(error instanceof RefusalError && error.status === 409)) throw error;
    if (await confirm(`Remove ${name} all the same?`, inPanelTerms(error.message), "Remove")) {
      await server.delete(route(["machines", id], { force: true }));
    }
  }
}

export async function forgetMachine({ grid }: Host, machine: Machine): Promise<void> {
  const warning =
    `Do this only if you have deleted it at ${labelOf(machine.provider)} yourself. ` +
    "If it still exists, it goes on billing and is no longer shown here.";
  if (await confirm(`Forget ${machine.name}?`, warning, "Forget")) {
    await grid.server.post(route(["machines", machine.id, "down"], { forget: true }));
  }
}

export async function deleteCluster({ grid }: Host, cluster: Cluster): Promise<void> {
  const warning = `Its ${count(cluster.node_count, "node")} will be deleted, with all that runs there.`;
  if (await confirm(`Take ${cluster.name} down?`, warning, "Take down")) {
    await grid.server.delete(route(["clusters", cluster.name]));
  }
}
