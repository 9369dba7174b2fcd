/** Starting, extending and stopping machines. The price is always shown first. */

import * as React from "react";

import { messageOf, route } from "../server";
import type { Cluster, Machine, Offer } from "../shapes";
import { labelOf, RUNNERS } from "../targets";
import { type Host, useHost } from "../ui/context";
import { count, facts, priceOf } from "../ui/format";
import { Empty, Problem, Prose } from "../ui/parts";
import { useResource } from "../ui/resource";
import { dollars } from "../ui/views";
import { Choice, confirm, showForm, tell } from "./form";

const EXTENSIONS = { "15 minutes": 900, "1 hour": 3600, "4 hours": 14_400, "12 hours": 43_200 };

function requestFor(offer: Offer): string {
  return JSON.stringify({
    provider_target: offer.provider,
    size: offer.size,
    spot: offer.is_spot,
    region_preference: offer.region,
    region_mode: "strict",
  });
}

/** Say what starting this would come to, or why it would be refused. */
function Terms({ request }: { request: string }) {
  const { grid } = useHost();
  const [terms, setTerms] = React.useState("Working out the terms…");
  React.useEffect(() => {
    // As for a cell in a session, since that is what the machine will be kept for.
    const cell = { ...(JSON.parse(request) as object), code: "", client_id: "panel" };
    grid.server
      .post<{ explanation: string }>("jobs/estimate", cell)
      .then(({ explanation }) =>
        setTerms(explanation.replace(/^.*?(?=Renting)|^It would run on \S+/, "")),
      )
      .catch((error) => setTerms(messageOf(error)));
  }, [grid, request]);
  return <Prose text={terms.replace("--max-price", "JUNGLEGRID_MAX_PRICE under Providers")} />;
}

function Offers() {
  const { data, error } = useResource<{ offers: Offer[]; problems: string[] }>("offers");
  const [chosen, setChosen] = React.useState("");
  if (!data) return error ? <Problem>{error}</Problem> : <Empty>Asking for prices…</Empty>;
  const offers = data.offers
    .filter((offer) => offer.available)
    .sort((a, b) => Number(a.is_spot) - Number(b.is_spot) || a.price_per_hour - b.price_per_hour);
  return (
    <>
      <div role="radiogroup" aria-label="Offers" className="junglegrid-choices">
        {offers.map((offer) => (
          <Choice
            key={requestFor(offer)}
            name="request"
            value={requestFor(offer)}
            onChange={({ target }) => setChosen(target.value)}
            label={`${offer.gpu_count} × ${offer.gpu_model}`}
            note={facts(
              offer.vram_gb ? `${offer.vram_gb} GB each` : null,
              `${labelOf(offer.provider)} ${offer.region}`,
              offer.is_spot && "spot",
            )}
            price={priceOf(offer)}
          />
        ))}
      </div>
      {offers.length > 0 && (
        <p className="junglegrid-terms" role="status">
          {chosen ? (
            <Terms key={chosen} request={chosen} />
          ) : (
            "Choose one to see the most that it can cost."
          )}
        </p>
      )}
      {data.problems.map((problem) => (
        <Problem key={problem}>
          <span>
            <Prose text={problem} />
          </span>
        </Problem>
      ))}
      {!offers.length && <Empty>Nothing is for rent now. Providers, in the panel, says why.</Empty>}
    </>
  );
}

export async function startMachine(host: Host): Promise<void> {
  let notices: string[] = [];
  await showForm(host, {
    title: "Start a machine",
    fields: <Offers />,
    accept: "Start",
    submit: async ({ request }) => {
      if (!request) throw new Error("There is no offer to start. Set up a provider first.");
      const body = JSON.parse(request) as object;
      ({ notices } = await host.grid.server.post<{ notices: string[] }>("machines", body));
    },
  });
  // The terms were shown before the order. Anything else, such as a risk of billing, is news.
  await tell(
    "The machine is starting",
    notices.filter((notice) => !notice.startsWith("Renting")),
  );
}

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

export async function stopMachine({ grid }: Host, machine: Machine): Promise<void> {
  const isBorrowed = machine.provider === RUNNERS;
  const action = isBorrowed ? "Remove" : "Stop";
  const loss = [
    machine.job_count ? `It is busy: ${count(machine.job_count, "job")} will be cancelled.` : "",
    "The variables in its sessions will be lost.",
    isBorrowed ? "The machine itself keeps running." : "",
  ];
  const isEmpty = machine.state === "invited";
  if (!isEmpty && !(await confirm(`${action} ${machine.name}?`, loss.join(" "), action))) return;
  if (isBorrowed) await grid.server.delete(route(["machines", machine.id], { force: true }));
  else await grid.server.post(route(["machines", machine.id, "down"]));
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
