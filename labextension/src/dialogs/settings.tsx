/** The form that stores settings. A secret can be replaced or removed here, but never read. */

import * as React from "react";

import type { Setting } from "../shapes";
import { isSettingOf, labelOf } from "../targets";
import type { Host } from "../ui/context";
import { Field, showForm } from "./form";

// What most people need. The others are folded away.
const COMMON = /API_TOKEN|ENABLE|REGION|KUBE|_TARGET|_MAX_|IDLE|BUDGET/;

function DurationField(props: React.ComponentProps<typeof Field>) {
  const [text, setText] = React.useState(String(props.defaultValue));
  const isPlain = /^[\d.]+$/.test(text.trim());
  const help = isPlain ? `That is ${text} seconds. For minutes, write ${text} min.` : props.help;
  return <Field {...props} help={help} onChange={({ target }) => setText(target.value)} />;
}

function SettingField({ setting }: { setting: Setting }) {
  const { name, kind, value, is_set: isSet, is_from_environment: isFixed } = setting;
  const help = isFixed
    ? "This is set in the server's environment, which beats what is stored. Change it there."
    : setting.help;
  const common = { name, label: name, help, disabled: isFixed };
  if (kind === "switch") {
    return <Field {...common} type="checkbox" value="true" defaultChecked={value === "true"} />;
  }
  if (kind !== "secret") {
    const Input = kind === "duration" && !isFixed ? DurationField : Field;
    return <Input {...common} defaultValue={value} placeholder={setting.default} />;
  }
  const placeholder = isSet ? "Stored. Paste another to replace it." : "Not set";
  return (
    <>
      <Field {...common} type="password" autoComplete="new-password" placeholder={placeholder} />
      {isSet && !isFixed && <Field type="checkbox" name={`remove ${name}`} label="Remove it" />}
    </>
  );
}

/** Return what the form changed. An empty value removes a setting. */
function changesIn(values: Partial<Record<string, string>>, settings: Setting[]) {
  const changes: Record<string, string> = {};
  for (const { name, kind, value, is_from_environment: isFixed } of settings) {
    const typed = values[name] ?? (kind === "switch" ? "false" : "");
    if (!isFixed && (typed !== value || values[`remove ${name}`])) changes[name] = typed;
  }
  return changes;
}

/** Configure a provider, or, with none, the limits and defaults that hold for all. */
export async function configure(host: Host, provider: string | null): Promise<void> {
  const { fields } = await host.grid.server.get<{ fields: Setting[] }>("panel/settings");
  const settings = fields
    .filter(({ name }) => isSettingOf(provider, name))
    .sort((a, b) => Number(b.kind === "secret") - Number(a.kind === "secret"));
  const [common, rare] = [true, false].map((isCommon) =>
    settings
      .filter(({ name }) => COMMON.test(name) === isCommon)
      .map((setting) => <SettingField key={setting.name} setting={setting} />),
  );
  await showForm(host, {
    title: provider ? `Configure ${labelOf(provider)}` : "Limits and defaults",
    fields: (
      <>
        {!provider && host.grid.bills.length > 0 && (
          <p className="junglegrid-terms">
            Machines that are running keep the idle time, the lifetime and the price that they were
            started with. Extend and Stop are on their cards.
          </p>
        )}
        {common}
        {rare.length > 0 && (
          <details className="junglegrid-fold">
            <summary>More settings</summary>
            {rare}
          </details>
        )}
      </>
    ),
    accept: "Save",
    submit: async (values) => {
      await host.grid.server.post("panel/settings", changesIn(values, settings));
      host.grid.askProvidersAgain();
    },
  });
}
