/** Tells the user of what happens while they look elsewhere. */

import { Notification } from "@jupyterlab/apputils";

import { Command } from "./commands";
import { extendBy } from "./dialogs/machines";
import type { Job, Machine, Sweep } from "./shapes";
import type { Host } from "./ui/context";
import { sweepProgress } from "./ui/format";
import { reportFailure } from "./ui/parts";

// How long before a machine is released its user is warned.
const WARNING_MS = 120_000;
const EXTENSION_S = 900;
// Every release is unconfirmed for a moment, and that is no news.
const USUAL_RELEASE_MS = 45_000;

export class Notifier {
  /** The warnings that were given, by what they are about. Each goes when its cause does. */
  private readonly warnings = new Map<string, string>();
  private unconfirmedSince = new Map<string, number>();

  constructor(private readonly host: Host) {
    const { grid } = host;
    grid.jobEnded.connect((_, job) => {
      if (job.background && !job.sweep_id) this.tellOfEnd(job, job.status_message, Command.openJob);
    });
    grid.sweepEnded.connect((_, sweep) => {
      this.tellOfEnd(sweep, sweepProgress(sweep), Command.openSweep);
    });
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

  private review(): void {
    const { grid } = this.host;
    const now = grid.now();
    const due = new Map<string, () => string>();
    for (const machine of grid.machines) {
      const [deadline] = [machine.idle_until, machine.ends_at].filter(Boolean).sort();
      if (deadline && machine.state !== "releasing" && Date.parse(deadline) - now < WARNING_MS) {
        due.set(machine.id + deadline, () => this.warnOfRelease(machine, deadline));
      }
    }
    const since = this.unconfirmedSince;
    this.unconfirmedSince = new Map(grid.unconfirmed.map((name) => [name, since.get(name) ?? now]));
    for (const [name, time] of this.unconfirmedSince) {
      if (now - time > USUAL_RELEASE_MS) due.set(name, () => this.warnOfBilling(name));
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

  private warnOfRelease(machine: Machine, deadline: string): string {
    const why = deadline === machine.idle_until ? "is idle" : "is near the end of its lifetime";
    const time = new Date(deadline).toLocaleTimeString();
    const extend = () => void extendBy(this.host, machine, EXTENSION_S).catch(reportFailure);
    return Notification.warning(
      `${machine.name} ${why}, and stops at ${time} with its variables.`,
      {
        autoClose: false,
        actions: [{ label: "Keep 15 minutes", callback: extend }],
      },
    );
  }

  private warnOfBilling(name: string): string {
    const show = () => void this.host.commands.execute(Command.showPanel);
    return Notification.error(`${name} may still be billing: its deletion is not confirmed.`, {
      autoClose: false,
      actions: [{ label: "Show", callback: show }],
    });
  }
}
