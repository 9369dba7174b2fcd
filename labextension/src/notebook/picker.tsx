/** The target of the kernel "Python 3 (AMD GPU)", in the toolbar of each notebook that uses it. */

import type { ISessionContext } from "@jupyterlab/apputils";
import { type INotebookTracker, NotebookActions } from "@jupyterlab/notebook";
import { HTMLSelect } from "@jupyterlab/ui-components";
import * as React from "react";

import { PROVIDERS } from "../targets";
import { type Host, useGrid, View } from "../ui/context";
import { reportFailure } from "../ui/parts";
import { evaluate } from "./kernel";

const KERNEL_NAME = "junglegrid";
const DEFAULTS = "get_ipython().meta['junglegrid'].frontend.defaults";
const READ_TARGET = `__import__('IPython.display').display.JSON([${DEFAULTS}.target or ''])`;

/** Return the kernel's own target, after setting it if one is given. "" means the settings'. */
async function askKernel(session: ISessionContext, target?: string): Promise<string | undefined> {
  const code = target ? `%junglegrid use --add -t ${target}` : "";
  return (await evaluate<[string]>(session, READ_TARGET, code))?.[0];
}

function Picker({ session }: { session: ISessionContext }) {
  const { machines } = useGrid();
  const [target, setTarget] = React.useState<string>();
  // It is not saved in the notebook, since opening somebody else's must not choose a paid target.
  const picked = React.useRef<string>();
  React.useEffect(() => {
    const read = async (wanted?: string) => {
      const before = picked.current;
      const actual = await askKernel(session, wanted);
      // The kernel has yet to hear of a choice that was made while it started or was busy.
      if (picked.current && picked.current !== before) return;
      if (actual !== undefined && actual !== picked.current) picked.current = undefined;
      setTarget(actual);
    };
    const onStatus = (_: unknown, status: string) => {
      if (status.endsWith("restarting")) void read(picked.current);
    };
    const onCell: Parameters<typeof NotebookActions.executed.connect>[0] = (_, { cell }) => {
      if (/%junglegrid\s+use\b/.test(cell.model.sharedModel.getSource())) void read();
    };
    void read();
    session.statusChanged.connect(onStatus);
    NotebookActions.executed.connect(onCell);
    return () => {
      session.statusChanged.disconnect(onStatus);
      NotebookActions.executed.disconnect(onCell);
    };
  }, [session]);

  const pick = async (wanted: string) => {
    setTarget((picked.current = wanted));
    const actual = await askKernel(session, wanted);
    if (picked.current !== wanted || actual === wanted) return;
    picked.current = undefined;
    reportFailure(`The kernel did not take ${wanted}. Run %junglegrid use --add -t ${wanted}`);
    setTarget(await askKernel(session));
  };
  const choices = new Map(PROVIDERS.map(({ target, label }) => [target, label]));
  for (const { name, state, provider } of machines) {
    if (provider !== "local" && !["invited", "releasing"].includes(state)) choices.set(name, name);
  }
  if (target && !choices.has(target)) choices.set(target, target);
  return (
    <HTMLSelect
      aria-label="Where cells run"
      title="Where this notebook's cells run"
      value={target ?? ""}
      onChange={(event) => void pick(event.target.value)}
    >
      {!target && <option value="">{target === "" ? "Default target" : "Target…"}</option>}
      {[...choices].map(([value, label]) => (
        <option key={value} value={value}>
          {label}
        </option>
      ))}
    </HTMLSelect>
  );
}

export function addTargetPickers(host: Host, notebooks: INotebookTracker): void {
  notebooks.widgetAdded.connect((_, { sessionContext: session, toolbar }) => {
    let picker: View | undefined;
    const review = () => {
      picker?.dispose();
      if (session.session?.kernel?.name !== KERNEL_NAME) return;
      picker = new View(host, <Picker session={session} />, "picker");
      if (!toolbar.insertAfter("cellType", "junglegrid", picker)) {
        toolbar.addItem("junglegrid", picker);
      }
    };
    session.kernelChanged.connect(review);
    review();
  });
}
