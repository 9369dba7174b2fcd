/** The providers that ship with the package: how each is typed, named and configured. */
export const PROVIDERS = [
  {
    name: "digitalocean_amd",
    target: "digitalocean",
    label: "DigitalOcean",
    settings: /^DIGITALOCEAN_/,
  },
  { name: "amd_hackathon_runner", target: "byo", label: "Hackathon runners" },
  { name: "kubernetes", target: "kubernetes", label: "Kubernetes", settings: /KUBE/ },
  { name: "local", target: "local", label: "This computer" },
];

export const RUNNERS = "amd_hackathon_runner";

export function labelOf(provider: string): string {
  return PROVIDERS.find(({ name }) => name === provider)?.label ?? provider;
}

/** Tell whether a setting is a provider's, or, for no provider, is none of theirs. */
export function isSettingOf(provider: string | null, setting: string): boolean {
  const owner = PROVIDERS.find(({ settings }) => settings?.test(setting));
  return (owner?.name ?? null) === provider;
}
