/** Starting a machine. Nothing is ordered but at the price that was shown. */

import * as React from "react";

import { Command } from "../commands";
import { messageOf, type Server } from "../server";
import type { Machine, Offer } from "../shapes";
import { labelOf } from "../targets";
import { type Host, useGrid, useHost } from "../ui/context";
import { count, facts, priceOf } from "../ui/format";
import { Advice, Empty, Problem } from "../ui/parts";
import { useResource } from "../ui/resource";
import { dollars } from "../ui/views";
import { Choice, showForm, tell } from "./form";

interface Estimate {
  available: boolean;
  explanation: string;
  estimated_hourly_rate_usd?: number;
}

function requestFor(offer: Offer) {
  return {
    provider_target: offer.provider,
    size: offer.size,
    spot: offer.is_spot,
    region_preference: offer.region,
    region_mode: "strict",
  };
}

function keyOf(offer: Offer): string {
  return JSON.stringify(requestFor(offer));
}

/** As for a cell in a session, since that is what the machine will be kept for. */
function estimate(server: Server, offer: Offer): Promise<Estimate> {
  const cell = { ...requestFor(offer), code: "", client_id: "panel", own_machine: true };
  return server.post<Estimate>("jobs/estimate", cell);
}

function describeTerms(offer: Offer, { available, explanation }: Estimate): string {
  if (!available) return explanation;
  const { minimum_billed_s: seconds, price_per_hour: price } = offer;
  const [time, least] = [count(seconds / 60, "minute"), dollars((price * seconds) / 3600)];
  return [
    explanation.replace(/^.*?(?=Renting|Asking for)/, ""),
    seconds ? `At least ${time} are billed: ${least}.` : "",
    offer.is_spot ? "A spot machine can be taken back at any time." : "",
  ].join(" ");
}

/** Say what starting this would come to, or why it would be refused. */
function Terms({ json }: { json: string }) {
  const { server } = useHost().grid;
  const [terms, setTerms] = React.useState("Working out the terms…");
  React.useEffect(() => {
    const offer = JSON.parse(json) as Offer;
    estimate(server, offer)
      .then((answer) => setTerms(describeTerms(offer, answer)))
      .catch((error) => setTerms(messageOf(error)));
  }, [server, json]);
  return <Advice message={terms} />;
}

function Offers() {
  const { versions } = useGrid();
  const { data, error } = useResource<{ offers: Offer[]; problems: string[] }>(
    "offers",
    versions.providers,
  );
  const [chosenKey, setChosenKey] = React.useState("");
  if (!data) return error ? <Problem>{error}</Problem> : <Empty>Asking for prices…</Empty>;
  const offers = data.offers
    .filter((offer) => offer.available)
    .sort((a, b) => Number(a.is_spot) - Number(b.is_spot) || a.price_per_hour - b.price_per_hour);
  const chosen = JSON.stringify(offers.find((offer) => keyOf(offer) === chosenKey));
  return (
    <>
      <div role="radiogroup" aria-label="Offers" className="junglegrid-choices">
        {offers.map((offer) => (
          <Choice
            key={keyOf(offer)}
            name="offer"
            value={JSON.stringify(offer)}
            onChange={() => setChosenKey(keyOf(offer))}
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
        <div className="junglegrid-terms" role="status">
          {chosen ? <Terms key={chosen} json={chosen} /> : "Choose one to see what it can cost."}
        </div>
      )}
      {data.problems.map((problem) => (
        <div key={problem} className="junglegrid-note">
          <Advice message={problem.replace(/^\w+(?=:)/, labelOf)} />
        </div>
      ))}
      {!offers.length && <Empty>Nothing is for rent now. Providers, in the panel, says why.</Empty>}
    </>
  );
}

/** Ask once more, which is the slow part, and so is done while the dialog can still be cancelled. */
async function checkTerms({ grid }: Host, offer: Offer): Promise<void> {
  const { available, explanation, ...terms } = await estimate(grid.server, offer);
  const [shown, price] = [offer.price_per_hour, terms.estimated_hourly_rate_usd ?? 0];
  if (available && price <= shown) return;
  grid.askProvidersAgain();
  if (!available) throw new Error(`Nothing was ordered. ${explanation}`);
  throw new Error(
    `The price rose from ${dollars(shown)} to ${dollars(price)} an hour, so nothing was ordered. ` +
      "Press Start to pay the new price.",
  );
}

export async function startMachine(host: Host): Promise<void> {
  const { grid, commands } = host;
  let notices: string[] = [];
  await showForm(host, {
    title: "Start a machine",
    fields: <Offers />,
    accept: "Start",
    submit: async (values, commit) => {
      if (!values.offer) throw new Error("There is no offer to start. Set up a provider first.");
      const offer = JSON.parse(values.offer) as Offer;
      await checkTerms(host, offer);
      commit();
      const price = offer.is_billed ? { max_price_per_hour: offer.price_per_hour } : {};
      const request = { ...requestFor(offer), ...price };
      const machine = await grid.server.post<Machine>("panel/machines", request);
      grid.follow(machine.id);
      notices = machine.notices ?? [];
      void commands.execute(Command.showPanel);
    },
  });
  // The terms were shown before the order. Anything else, such as a risk of billing, is news.
  await tell(
    "Before you leave a machine running",
    notices.filter((notice) => !/^(Renting|Asking for)/.test(notice)),
  );
}
