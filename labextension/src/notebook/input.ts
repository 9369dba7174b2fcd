/** Lets cells run again after a job that was cancelled, lost or timed out while it asked something. */

import { type INotebookTracker, NotebookActions } from "@jupyterlab/notebook";

/** JupyterLab runs no cell while a question is open, and only its own interrupt closes one. */
export function closeDeadQuestions(notebooks: INotebookTracker): void {
  NotebookActions.executed.connect((_, { notebook, cell }) => {
    if (!cell.node.querySelector(".jp-Stdin")) return;
    const panel = notebooks.find(({ content }) => content === notebook);
    panel?.sessionContext.session?.kernel?.removeInputGuard();
  });
}
