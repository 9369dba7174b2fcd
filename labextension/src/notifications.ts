/** Tells the user of what happens while they look elsewhere. */

import { Notification } from "@jupyterlab/apputils";

import { Command } from "./commands";
import { extendBy } from "./dialogs/machines";
import type { Budget, Job, Machine, Sweep } from "./shapes";
import type { Host } from "./ui/context";
import { budgetShare, count, describeEnd, nextDeadline, sweepProgress } from "./ui/format";
import { reportFailure } from "./ui/parts";

// How long before a machine is released its user is warned.
const WARNING_MS = 120_000;
const EXTENSION_S = 900;

export class Notifier {
  /** The warnings that were given, by what they are about. Each goes when its cause does. */
  private readonly warnings = new Map<string, string>();

  constructor(private readonly host: Host) {
    const { grid } = host;
    grid.jobEnded.connect((_, job) => {
      if (job.background && !job.sweep_id) this.tellOfEnd(job, job.status_message, Command.openJob);
    });
    grid.sweepEnded.connect((_, sweep) => {
      this.tellOfEnd(sweep, sweepProgress(sweep), Command.openSweep);
    });
    grid.machineLeft.connect((_, machine) => this.tellOfDeparture(machine));
    // The feed sends an update every ten seconds at least, so no timer is needed.
    grid.changed.connect(() => this.review());
  }

  private tellOfEnd({ id, name, status }: Job | Sweep, outcome: string, command: string): void {
    const type = status === "completed" ? "success" : status === "failed" ? "error" : "info";
    const open = () => void this.host.commands.execute(command, { id });
    Notification.emit(`${name.slice(0, 50)}: ${outcome}`, type, {
      autoClose: status === "failed" ? false : 10_000,
      actions: [{ label: "Open", callback: open }],
    });
  }

  private tellOfDeparture(machine: Machine): void {
    Notification.warning(describeEnd(machine), {
      autoClose: 15_000,
      actions: [{ label: "Show", callback: () => this.showPanel() }],
    });
  }

  private showPanel(): void {
    void this.host.commands.execute(Command.showPanel);
  }

  private review(): void {
    const { grid } = this.host;
    const now = grid.now();
    const due = new Map<string, () => string>();
    for (const machine of grid.machines) {
      const deadline = nextDeadline(machine);
      if (deadline && Date.parse(deadline) - now < WARNING_MS) {
        const cause = [machine.id, deadline, machine.job_count].join();
        due.set(cause, () => this.warnOfRelease(machine, deadline, cause));
      }
    }
    for (const name of grid.unconfirmed) due.set(name, () => this.warnOfBilling(name));
    for (const budget of grid.tightBudgets) {
      due.set(`${budget.period} ${budget.limit_usd}`, () => this.warnOfBudget(budget));
    }

    for (const [cause, id] of this.warnings) {
      if (due.has(cause)) continue;
      Notification.dismiss(id);
      this.warnings.delete(cause);
    }
    for (const [cause, warn] of due) {
      if (!this.warnings.has(cause)) this.warnings.set(cause, warn());
    }
  }

  private warnOfRelease(machine: Machine, deadline: string, cause: string): string {
    const why = deadline === machine.idle_until ? "is idle" : "is near the end of its lifetime";
    const time = new Date(deadline).toLocaleTimeString();
    const jobs = machine.job_count ? `, with its ${count(machine.job_count, "job")}` : "";
    const warnAgain = (error: unknown) => {
      reportFailure(error);
      this.warnings.delete(cause);
      this.review();
    };
    const extend = () => void extendBy(this.host, machine, EXTENSION_S).catch(warnAgain);
    return Notification.warning(`${machine.name} ${why}, and stops at ${time}${jobs}.`, {
      autoClose: false,
      actions: [{ label: "Keep 15 minutes", callback: extend }],
    });
  }

  private warnOfBudget(budget: Budget): string {
    return Notification.warning(`${budgetShare(budget)} is spent.`, {
      autoClose: 15_000,
      actions: [{ label: "Show", callback: () => this.showPanel() }],
    });
  }

  private warnOfBilling(name: string): string {
    return Notification.error(`${name} may still be billing: its deletion is not confirmed.`, {
      autoClose: false,
      actions: [{ label: "Show", callback: () => this.showPanel() }],
    });
  }
}
