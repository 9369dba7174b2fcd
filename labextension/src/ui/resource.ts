/** Keeps what a component fetched up to date. */

import * as React from "react";

import { messageOf, type Server } from "../server";
import { useGrid, useIsVisible } from "./context";

const RETRY_MS = 4000;
const SLOW_MS = 500;

interface Answer<T> {
  path?: string;
  data?: T;
  error?: string;
  isBusy?: boolean;
}

export interface Resource<T> {
  /** The last good answer, which is to an earlier path while `isCurrent` is false. */
  data?: T;
  error?: string;
  isCurrent: boolean;
  /** Whether a newer answer is slow in coming. */
  isBusy: boolean;
}

/** Fetches one path, never twice at once, so that a slow server is not piled upon. */
class Loader<T> {
  private readonly stopper = new AbortController();
  private isBusy = false;
  private isStale = false;
  private retry = 0;

  constructor(
    private readonly server: Server,
    private readonly path: string,
    private readonly report: React.Dispatch<React.SetStateAction<Answer<T>>>,
  ) {}

  async load(): Promise<void> {
    this.isStale = this.isBusy;
    if (this.isBusy) return;
    this.isBusy = true;
    window.clearTimeout(this.retry);
    const { path, stopper } = this;
    const noteSlowness = () => this.report((last) => ({ ...last, isBusy: true }));
    const slow = window.setTimeout(noteSlowness, SLOW_MS);
    try {
      const data = await this.server.get<T>(path, stopper.signal);
      if (stopper.signal.aborted) return;
      this.report({ path, data });
    } catch (error) {
      if (stopper.signal.aborted) return;
      this.report((last) => ({ ...last, error: messageOf(error), isBusy: false }));
      this.retry = window.setTimeout(() => void this.load(), RETRY_MS);
    } finally {
      window.clearTimeout(slow);
    }
    this.isBusy = false;
    if (this.isStale) await this.load();
  }

  stop(): void {
    window.clearTimeout(this.retry);
    this.stopper.abort();
  }
}

/** Fetch `path`, and again whenever `version` changes or the feed comes back. */
export function useResource<T>(path: string | null, version: string | number = 0): Resource<T> {
  const { server, problem, versions } = useGrid();
  // Any request starts the orchestrator, so none is made while it may have been stopped on purpose.
  const wanted = useIsVisible() && !problem ? path : null;
  const [answer, setAnswer] = React.useState<Answer<T>>({});
  const loader = React.useMemo(
    () => (wanted ? new Loader(server, wanted, setAnswer) : null),
    [server, wanted],
  );
  React.useEffect(() => () => loader?.stop(), [loader]);
  React.useEffect(() => void loader?.load(), [loader, version, versions.connection]);
  const error = problem ? undefined : answer.error;
  return {
    data: answer.data,
    error,
    isCurrent: answer.path === path,
    isBusy: Boolean(answer.isBusy),
  };
}

/** Return `value` once it has stopped changing, as when typing pauses. */
export function useSettled<T>(value: T): T {
  const [settled, setSettled] = React.useState(value);
  React.useEffect(() => {
    const timer = window.setTimeout(() => setSettled(value), 200);
    return () => window.clearTimeout(timer);
  }, [value]);
  return settled;
}
