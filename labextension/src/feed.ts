/** The one connection over which updates arrive. It comes back by itself after any break. */

import type { Server } from "./server";
import type { Update } from "./shapes";

const FIRST_RETRY_MS = 250;
const LONGEST_RETRY_MS = 4000;
// An update comes every ten seconds at least, so a longer silence is a connection that has died.
const SILENCE_MS = 35_000;
const UNREACHABLE =
  "Cannot reach Jupyter's junglegrid extension. Check that the server is running, " +
  "and restart it if you have just installed the package.";

export interface FeedListener {
  onUpdate(update: Update, isFirst: boolean): void;
  onProblem(message: string): void;
  /** Tell whether a stopped orchestrator should be started, with nobody having asked for it. */
  needsOrchestrator(): boolean;
}

export class Feed {
  private socket: WebSocket | null = null;
  private timer = 0;
  private failures = 0;

  constructor(
    private readonly server: Server,
    private readonly listener: FeedListener,
  ) {}

  connect(mayStart: boolean): void {
    this.drop();
    const socket = (this.socket = this.server.openFeed(mayStart));
    let isFirst = true;
    socket.onclose = () => this.retry(UNREACHABLE);
    socket.onmessage = ({ data }: MessageEvent<string>) => {
      const message = JSON.parse(data) as Update | { problem: string };
      if ("problem" in message) return this.retry(message.problem);
      this.failures = 0;
      this.after(SILENCE_MS, () => this.retry(UNREACHABLE));
      this.listener.onUpdate(message, isFirst);
      isFirst = false;
    };
    this.after(SILENCE_MS, () => this.retry(UNREACHABLE));
  }

  private retry(problem: string): void {
    this.drop();
    // A break that heals at the first try is not worth a warning.
    if (this.failures) this.listener.onProblem(problem);
    const delay = Math.min(LONGEST_RETRY_MS, FIRST_RETRY_MS * 2 ** this.failures++);
    this.after(delay, () => this.connect(this.listener.needsOrchestrator()));
  }

  private drop(): void {
    if (!this.socket) return;
    this.socket.onclose = this.socket.onmessage = null;
    this.socket.close();
  }

  private after(milliseconds: number, action: () => void): void {
    window.clearTimeout(this.timer);
    this.timer = window.setTimeout(action, milliseconds);
  }
}
