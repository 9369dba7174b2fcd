/** Dialogs. A form stays open until the orchestrator has accepted it, so nothing typed is lost. */

import { Dialog, showDialog } from "@jupyterlab/apputils";
import * as React from "react";

import { messageOf } from "../server";
import { inPanelTerms } from "../ui/advice";
import { type Host, View } from "../ui/context";
import { element } from "../ui/views";

interface FormOptions {
  title: string;
  fields: React.ReactNode;
  accept: string;
  /**
   * What it throws is shown in the dialog. Before a step that spends money it calls `commit`, which
   * throws if the dialog was cancelled meanwhile, and after which it can no longer be.
   */
  submit: (values: Record<string, string>, commit: () => void) => Promise<unknown>;
}

class FormDialog extends Dialog<void> {
  private readonly problem = element("div", "problem");
  private isSubmitting = false;
  private isCommitted = false;

  constructor(
    host: Host,
    private readonly form: FormOptions,
  ) {
    const fields = <form onSubmit={(event) => event.preventDefault()}>{form.fields}</form>;
    super({
      title: form.title,
      body: new View(host, fields, "form"),
      buttons: [Dialog.cancelButton(), Dialog.okButton({ label: form.accept })],
      focusNodeSelector: "input, select",
    });
    this.problem.setAttribute("role", "alert");
    this.node.querySelector(".jp-Dialog-footer")?.before(this.problem);
    this.addClass("junglegrid-dialog");
  }

  resolve(index = 1): void {
    if (index === 0) this.reject();
    else if (!this.isSubmitting) void this.submit();
  }

  reject(): void {
    if (!this.isCommitted) super.reject();
  }

  private setCommitted(isCommitted: boolean): void {
    this.isCommitted = isCommitted;
    this.node.querySelector(".jp-mod-reject")?.toggleAttribute("disabled", isCommitted);
  }

  private async submit(): Promise<void> {
    const form = this.node.querySelector("form");
    if (!form?.reportValidity()) return;
    this.isSubmitting = true;
    this.node.setAttribute("aria-busy", "true");
    this.problem.textContent = "";
    const commit = () => {
      if (!this.isAttached) throw new Error("It was cancelled.");
      this.setCommitted(true);
    };
    try {
      const values = Object.fromEntries(new FormData(form)) as Record<string, string>;
      await this.form.submit(values, commit);
      super.resolve(1);
    } catch (error) {
      this.problem.textContent = inPanelTerms(messageOf(error));
    }
    this.setCommitted(false);
    this.node.removeAttribute("aria-busy");
    this.isSubmitting = false;
  }
}

export async function showForm(host: Host, options: FormOptions): Promise<void> {
  await new FormDialog(host, options).launch();
}

/** Ask before something that cannot be undone. Enter alone does not do it. */
export async function confirm(title: string, body: string, action: string): Promise<boolean> {
  const buttons = [Dialog.cancelButton(), Dialog.warnButton({ label: action })];
  return (await showDialog({ title, body, buttons, defaultButton: 0 })).button.accept;
}

/** Show what the orchestrator had to say of something that it has done, if anything. */
export async function tell(title: string, notices: string[]): Promise<void> {
  if (!notices.length) return;
  await showDialog({ title, body: inPanelTerms(notices.join(" ")), buttons: [Dialog.okButton()] });
}

interface FieldProps extends React.InputHTMLAttributes<HTMLInputElement> {
  label: string;
  help?: string;
}

export function Field({ label, help, ...input }: FieldProps) {
  const id = React.useId();
  return (
    <div className="junglegrid-field" data-type={input.type}>
      <label htmlFor={id}>{label}</label>
      <input
        id={id}
        aria-describedby={`${id}-help`}
        autoComplete="off"
        spellCheck={false}
        {...input}
      />
      <span id={`${id}-help`} className="junglegrid-note">
        {help}
      </span>
    </div>
  );
}

interface ChoiceProps extends React.InputHTMLAttributes<HTMLInputElement> {
  label: string;
  note?: string;
  price?: string;
}

export function Choice({ label, note, price, ...input }: ChoiceProps) {
  return (
    <label className="junglegrid-choice">
      <input type="radio" required {...input} />
      <span>
        {label} <span className="junglegrid-note">{note}</span>
      </span>
      <b>{price}</b>
    </label>
  );
}
