/** Joins React to Lumino, and gives components the grid, the commands and the time. */

import type { JupyterFrontEnd } from "@jupyterlab/application";
import type { INotebookTracker } from "@jupyterlab/notebook";
import { ReactWidget } from "@jupyterlab/ui-components";
import type { Message } from "@lumino/messaging";
import * as React from "react";
import { flushSync } from "react-dom";

import type { Grid } from "../grid";

export interface Host {
  grid: Grid;
  commands: JupyterFrontEnd["commands"];
  contents: JupyterFrontEnd["serviceManager"]["contents"];
  notebooks: INotebookTracker | null;
}

const HostContext = React.createContext<Host | null>(null);
const VisibilityContext = React.createContext(true);

/** Holds React content, which rests while it is out of sight. */
export class View extends ReactWidget {
  constructor(
    private readonly host: Host,
    protected content: React.ReactNode,
    className: string,
  ) {
    super();
    this.addClass("junglegrid-root");
    this.addClass(`junglegrid-${className}`);
  }

  /** Draw at once. A dialog would otherwise wait for an idle page before it takes the focus. */
  protected onUpdateRequest(message: Message): void {
    flushSync(() => super.onUpdateRequest(message));
    this.renderPromise = undefined;
  }

  protected onAfterShow(): void {
    this.update();
  }

  protected onAfterHide(): void {
    this.update();
  }

  protected render(): React.ReactElement {
    return (
      <HostContext.Provider value={this.host}>
        <VisibilityContext.Provider value={this.isVisible}>
          {this.content}
        </VisibilityContext.Provider>
      </HostContext.Provider>
    );
  }
}

export function useHost(): Host {
  return React.useContext(HostContext) as Host;
}

export function useIsVisible(): boolean {
  return React.useContext(VisibilityContext);
}

/** Return the grid, and draw again whenever it changes. */
export function useGrid(): Grid {
  const { grid } = useHost();
  const isVisible = useIsVisible();
  const subscribe = React.useCallback(
    (draw: () => void) => {
      if (isVisible) grid.changed.connect(draw);
      return () => grid.changed.disconnect(draw);
    },
    [grid, isVisible],
  );
  React.useSyncExternalStore(subscribe, () => grid.versions.all);
  return grid;
}

/** Return the orchestrator's time, and draw again each second for as long as `isTicking`. */
export function useNow(isTicking: boolean): number {
  const { grid } = useHost();
  const isWanted = useIsVisible() && isTicking;
  const [, tick] = React.useReducer((count: number) => count + 1, 0);
  React.useEffect(() => {
    const timer = isWanted ? window.setInterval(tick, 1000) : 0;
    return () => window.clearInterval(timer);
  }, [isWanted]);
  return grid.now();
}
