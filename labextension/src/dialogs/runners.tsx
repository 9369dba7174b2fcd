/** The two ways to add a hackathon runner: we go to it, or it comes to us. */

import { Clipboard, Dialog, showDialog } from "@jupyterlab/apputils";
import { PageConfig } from "@jupyterlab/coreutils";
import * as React from "react";

import { type Host, useGrid, View } from "../ui/context";
import { when } from "../ui/format";
import { Action, Dot, Problem } from "../ui/parts";
import { Field, showForm, tell } from "./form";

interface Invite {
  id: string;
  name: string;
  url: string;
  expires_at: string;
  python: string;
  shell: string;
}

const NAME = (
  <Field name="name" label="Name" help="What cells call it, as in --target lab1." required />
);

export async function addRunner(host: Host): Promise<void> {
  let notices: string[] = [];
  await showForm(host, {
    title: "Add a runner by its address",
    fields: (
      <>
        {NAME}
        <Field
          name="url"
          label="Address"
          placeholder="https://host/lab?token=… or ssh://user@host"
          help="Paste a Jupyter server's address as your browser shows it, or give an SSH one."
          required
        />
        <Field name="token" type="password" label="Token" help="Only if the address has none." />
      </>
    ),
    accept: "Add",
    submit: async ({ name, url, token }) => {
      const body = { name: name.trim(), url: url.trim(), token: token.trim() || undefined };
      ({ notices } = await host.grid.server.post<{ notices: string[] }>("runners", body));
    },
  });
  await tell("The runner is added", notices);
}

function Copy({ text, children }: React.PropsWithChildren<{ text: string }>) {
  const [isCopied, setIsCopied] = React.useState(false);
  const copy = async () => {
    // The first exists only over HTTPS and on localhost.
    if (navigator.clipboard) await navigator.clipboard.writeText(text);
    else Clipboard.copyToSystem(text);
    setIsCopied(true);
  };
  return (
    <Action onClick={copy}>
      {children} {isCopied && "✓"}
    </Action>
  );
}

function Invitation({ invite }: { invite: Invite }) {
  const machine = useGrid().machines.find(({ id }) => id === invite.id);
  const isLocal = /^https?:\/\/(127\.|localhost|\[::1\])/.test(invite.url);
  const hasJoined = machine?.state === "ready";
  return (
    <>
      <p>Run this on the machine. It works once, until {when(invite.expires_at)}.</p>
      <pre tabIndex={0}>{invite.python}</pre>
      <div className="junglegrid-actions">
        <Copy text={invite.python}>Copy as a cell</Copy>
        <Copy text={invite.shell}>Copy as a shell line</Copy>
      </div>
      {isLocal && (
        <Problem>
          Only this computer can reach {invite.url}. For another, give an address that it can reach,
          or add the runner by its own address instead.
        </Problem>
      )}
      <p className="junglegrid-line" role="status">
        <Dot tone={hasJoined ? "good" : "busy"} />
        {hasJoined ? `${invite.name} has joined: ${machine.device}.` : "Waiting for it to join."}
      </p>
    </>
  );
}

/** Turn the address of any page of this Jupyter server into that of its door for runners. */
function doorOf(address: string): string {
  const [, origin, path] = /^(https?:\/\/[^/?#]+)([^?#]*)/i.exec(address) ?? [];
  if (!origin) return address; // The orchestrator says what is wrong with it.
  const base = new URL(PageConfig.getBaseUrl(), location.href).pathname;
  const root = `${path}/`.startsWith(base) ? base : "/";
  const page = /(^|\/)(lab|tree|notebooks|doc|login|junglegrid)(\/.*)?$/;
  const prefix = root + path.slice(root.length).replace(page, "");
  return `${origin}${prefix.replace(/\/$/, "")}/junglegrid`;
}

export async function inviteRunner(host: Host): Promise<void> {
  let invite = null as Invite | null;
  await showForm(host, {
    title: "Invite a runner",
    fields: (
      <>
        {NAME}
        <Field
          name="url"
          label="Our address"
          placeholder="https://this-server/lab"
          help="Where that machine reaches this Jupyter. Leave it empty to use ORCH_BASE_URL."
        />
      </>
    ),
    accept: "Make invite",
    submit: async ({ name, url }) => {
      const body = { name: name.trim(), url: doorOf(url.trim()) || undefined };
      invite = await host.grid.server.post<Invite>("invites", body);
    },
  });
  if (!invite) return;
  await showDialog({
    title: `Invite for ${invite.name}`,
    body: new View(host, <Invitation invite={invite} />, "form"),
    buttons: [Dialog.okButton({ label: "Done" })],
  });
}
