/** The ledger: totals, budgets, a bar for each day, and the machines that have been returned. */

import * as React from "react";

import { route } from "../server";
import type { Budget, Charge, Spending as Ledger, SpendingTotals } from "../shapes";
import { useGrid } from "../ui/context";
import { count, facts } from "../ui/format";
import { Action, Advice, Empty, Problem } from "../ui/parts";
import { useResource } from "../ui/resource";
import { dollars, duration } from "../ui/views";

const CHART_DAYS = 30;
const FIRST_CHARGES = 10;
const DAY_MS = 86_400_000;

/** Return the chart's dates, oldest first. They are the orchestrator's, so no zone applies. */
function daysUpTo(today: string): string[] {
  const date = (at: number) => new Date(Date.parse(today) - (CHART_DAYS - 1 - at) * DAY_MS);
  return Array.from({ length: CHART_DAYS }, (_, at) => date(at).toISOString().slice(0, 10));
}

function nameOf(date: string): string {
  const format = { month: "short", day: "numeric", timeZone: "UTC" } as const;
  return new Date(date).toLocaleDateString(undefined, format);
}

function BudgetBar({
  budget: { period, spent_usd: spent, limit_usd: limit, warning },
}: {
  budget: Budget;
}) {
  const name = period === "daily" ? "Daily budget" : "Total budget";
  return (
    <label className="junglegrid-budget" data-warned={Boolean(warning)}>
      <span className="junglegrid-line">
        <span className="junglegrid-grow">{name}</span>
        {dollars(spent)} of {dollars(limit)}
      </span>
      <progress value={spent} max={limit} />
    </label>
  );
}

function DayChart({ dates, days }: { dates: string[]; days: Ledger["days"] }) {
  const costs = dates.map((date) => days.find((day) => day.date === date)?.cost_usd ?? 0);
  const most = Math.max(...costs);
  return (
    <figure className="junglegrid-days" aria-label="Cost by day">
      <ol>
        {dates.map((date, at) => {
          const label = `${nameOf(date)}: ${dollars(costs[at])}`;
          return (
            <li key={date} title={label} aria-label={label}>
              {costs[at] > 0 && <span style={{ height: `${(100 * costs[at]) / most}%` }} />}
            </li>
          );
        })}
      </ol>
      <figcaption className="junglegrid-note">
        <span>{nameOf(dates[0])}</span>
        <span>highest {dollars(most)}</span>
        <span>today</span>
      </figcaption>
    </figure>
  );
}

function Returned({ charge }: { charge: Charge }) {
  const [start, end] = [charge.started_at, charge.ended_at ?? ""].map(Date.parse);
  const when = new Date(end).toLocaleString(undefined, {
    month: "short",
    day: "numeric",
    hour: "numeric",
    minute: "numeric",
  });
  return (
    <li className="junglegrid-card" title={charge.description}>
      <div className="junglegrid-line">
        <b className="junglegrid-grow">{charge.name}</b>
        {dollars(charge.cost_usd)}
      </div>
      <div className="junglegrid-note">
        {facts(duration((end - start) / 1000), `until ${when}`)}
        <Advice message={charge.release_reason} />
      </div>
    </li>
  );
}

function History({ totals }: { totals: SpendingTotals }) {
  const { bills } = useGrid();
  const [shown, setShown] = React.useState(FIRST_CHARGES);
  const dates = daysUpTo(totals.today);
  const version = [dollars(totals.total_usd), ...bills.map(({ id }) => id)].join();
  const { data, error } = useResource<Ledger>(route(["spending"], { since: dates[0] }), version);
  if (!data) return <Problem>{error}</Problem>;
  const returned = data.charges
    .filter((charge) => charge.ended_at)
    .sort((a, b) => String(b.ended_at).localeCompare(String(a.ended_at)));
  return (
    <>
      <Problem>{error}</Problem>
      <DayChart dates={dates} days={data.days} />
      <ul aria-label="Returned machines">
        {returned.slice(0, shown).map((charge) => (
          <Returned key={charge.id} charge={charge} />
        ))}
      </ul>
      {returned.length > shown && (
        <Empty>
          <Action onClick={() => setShown(Infinity)}>
            Show {count(returned.length - shown, "earlier one")}
          </Action>
        </Empty>
      )}
    </>
  );
}

export function Spending() {
  const { spending: totals } = useGrid();
  if (!totals) return null;
  const figures = {
    today: totals.today_usd,
    "this month": totals.month_usd,
    "in all": totals.total_usd,
  };
  return (
    <>
      <dl className="junglegrid-figures">
        {Object.entries(figures).map(([label, usd]) => (
          <div key={label}>
            <dt>{label}</dt>
            <dd>{dollars(usd)}</dd>
          </div>
        ))}
      </dl>
      {totals.budgets.map((budget) => (
        <BudgetBar key={budget.period} budget={budget} />
      ))}
      {totals.total_usd ? <History totals={totals} /> : <Empty>Nothing has been rented yet.</Empty>}
    </>
  );
}
