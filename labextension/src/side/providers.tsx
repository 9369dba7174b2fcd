import * as React from "react";

import { Command } from "../commands";
import { route } from "../server";
import type { Offer, ProviderCheck } from "../shapes";
import { labelOf, PROVIDERS, RUNNERS } from "../targets";
import { useGrid, useHost } from "../ui/context";
import { priceOf } from "../ui/format";
import { Action, Advice, Dot, Empty, Problem, type Tone } from "../ui/parts";
import { useResource } from "../ui/resource";

const STATUSES: Partial<Record<string, [Tone, string]>> = {
  ready: ["good", "ready"],
  missing_token: ["waiting", "missing token"],
  disabled: ["waiting", "disabled"],
  no_capacity: ["warning", "no capacity"],
  api_error: ["bad", "API error"],
};

/** List each size that can be had, once for all of its regions. */
function Capacity({ offers }: { offers: Offer[] }) {
  const sizes = [...new Map(offers.map((offer) => [offer.size, offer])).values()];
  sizes.sort((a, b) => a.price_per_hour - b.price_per_hour);
  return (
    <ul aria-label="Capacity">
      {sizes.map((offer) => (
        <li key={offer.size} className="junglegrid-line">
          <span className="junglegrid-grow">
            {offer.gpu_count} × {offer.gpu_model} {offer.is_spot && "spot "}
            <span className="junglegrid-note">
              {offers.flatMap(({ size, region }) => (size === offer.size ? region : [])).join(", ")}
            </span>
          </span>
          {priceOf(offer)}
        </li>
      ))}
    </ul>
  );
}

function ProviderCard({ check, isStale }: { check: ProviderCheck; isStale: boolean }) {
  const { commands } = useHost();
  const name = isStale ? "checking…" : check.status;
  const [tone, status] = STATUSES[name] ?? ["waiting", name.replace(/_/g, " ")];
  const offers = check.offers?.filter((offer) => offer.available) ?? [];
  const hasSettings = PROVIDERS.some(({ name, settings }) => name === check.name && settings);
  const button = (label: string, command: string) => (
    <Action onClick={() => commands.execute(command, { provider: check.name })}>{label}</Action>
  );
  return (
    <li className="junglegrid-card" aria-label={labelOf(check.name)}>
      <div className="junglegrid-line">
        <Dot tone={tone} />
        <b className="junglegrid-grow">{labelOf(check.name)}</b>
        <span className="junglegrid-note">{status}</span>
      </div>
      {offers.length ? <Capacity offers={offers} /> : <Advice {...check} />}
      {check.machines.map((trouble) => (
        <Advice key={trouble.name} {...trouble} />
      ))}
      <div className="junglegrid-actions">
        {hasSettings && button("Configure", Command.configure)}
        {offers.length > 0 && button("Start a machine", Command.startMachine)}
        {check.name === RUNNERS && button("Add by address", Command.addRunner)}
        {check.name === RUNNERS && button("Invite", Command.inviteRunner)}
      </div>
    </li>
  );
}

export function Providers() {
  const { machines, versions } = useGrid();
  const version = [versions.providers, ...machines.map(({ id, state }) => id + state)].join();
  const { data, error, isBusy } = useResource<{ providers: ProviderCheck[] }>(
    route(["providers"]),
    version,
  );
  const rank = (check: ProviderCheck) => PROVIDERS.findIndex(({ name }) => name === check.name);
  return (
    <>
      <Problem>{error}</Problem>
      {!data && !error && <Empty>Checking…</Empty>}
      <ul className="junglegrid-cards" aria-label="Providers">
        {[...(data?.providers ?? [])]
          .sort((a, b) => rank(a) - rank(b))
          .map((check) => (
            <ProviderCard key={check.name} check={check} isStale={isBusy || Boolean(error)} />
          ))}
      </ul>
    </>
  );
}
