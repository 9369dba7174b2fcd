/** Small components that several views use. */

import { showErrorMessage } from "@jupyterlab/apputils";
import type { LabIcon } from "@jupyterlab/ui-components";
import * as React from "react";

import { messageOf } from "../server";
import { inPanelTerms } from "./advice";
import { useGrid } from "./context";

/** In a dialog, since a notification is cut off before an error gets to its next step. */
export function reportFailure(error: unknown): void {
  void showErrorMessage("Jungle Grid", inPanelTerms(messageOf(error)));
}

interface ActionProps {
  /** A failure is reported, and until it has ended a second click does nothing. */
  onClick: () => unknown;
  children?: React.ReactNode;
  icon?: LabIcon;
  label?: string;
  disabled?: boolean;
}

export function Action({ onClick, children, icon, label, disabled }: ActionProps) {
  const [isBusy, setIsBusy] = React.useState(false);
  const act = async () => {
    if (isBusy) return;
    setIsBusy(true);
    try {
      await onClick();
    } catch (error) {
      reportFailure(error);
    }
    setIsBusy(false);
  };
  return (
    <button
      type="button"
      className={icon ? "junglegrid-icon-button" : "junglegrid-button"}
      title={label}
      aria-label={label}
      aria-busy={isBusy}
      disabled={disabled}
      onClick={() => void act()}
    >
      {icon ? <icon.react tag="span" /> : children}
    </button>
  );
}

export type Tone = "good" | "busy" | "waiting" | "warning" | "bad";

const MARKS: Partial<Record<string, [Tone, string]>> = {
  completed: ["good", "✓"],
  failed: ["bad", "✗"],
  cancelled: ["warning", "■"],
  running: ["busy", ""],
  assigned: ["busy", ""],
};

export function Dot({ tone }: { tone: Tone }) {
  return <span className="junglegrid-mark" data-tone={tone} />;
}

export function StatusMark({ status }: { status: string }) {
  const [tone, sign] = MARKS[status] ?? ["waiting", ""];
  return (
    <span className="junglegrid-mark" data-tone={tone} role="img" aria-label={status}>
      {sign}
    </span>
  );
}

export function Problem({ children }: React.PropsWithChildren) {
  return children ? (
    <div className="junglegrid-problem" role="alert">
      {children}
    </div>
  ) : null;
}

export function ConnectionProblem() {
  const grid = useGrid();
  if (!grid.problem) return null;
  return (
    <Problem>
      <span>{grid.problem} What is shown may be out of date.</span>
      <Action onClick={() => grid.connect()}>Reconnect</Action>
    </Problem>
  );
}

export function Empty({ children }: React.PropsWithChildren) {
  return <div className="junglegrid-empty">{children}</div>;
}

/** Show text from the orchestrator, which puts commands between backticks. */
export function Prose({ text }: { text: string }) {
  const parts = text.split(/`([^`\n]+)`/);
  return <>{parts.map((part, at) => (at % 2 ? <code key={at}>{part}</code> : part))}</>;
}

export function Advice({ message, fix = "" }: { message: string; fix?: string }) {
  return (
    <div>
      <Prose text={inPanelTerms(message)} />{" "}
      <span className="junglegrid-note">
        <Prose text={inPanelTerms(fix)} />
      </span>
    </div>
  );
}

interface DrawnProps {
  tag?: "div" | "ol";
  className: string;
  draw: () => Node[];
  /** If given, it is drawn again only when this changes. */
  version?: string;
}

/** Hold what one of the widget's own functions draws. */
export function Drawn({ tag: Tag = "div", className, draw, version }: DrawnProps) {
  const holder = React.useRef<HTMLDivElement & HTMLOListElement>(null);
  const drawn = React.useRef<string>();
  React.useLayoutEffect(() => {
    if (version === undefined || version !== drawn.current)
      holder.current?.replaceChildren(...draw());
    drawn.current = version;
  });
  return <Tag ref={holder} className={`junglegrid-${className}`} />;
}
