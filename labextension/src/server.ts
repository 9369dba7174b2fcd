/** Requests to the orchestrator, which go through this page's own Jupyter server. */

import { URLExt } from "@jupyterlab/coreutils";
import { ServerConnection } from "@jupyterlab/services";

type Query = Record<string, string | number | boolean | null | undefined>;

/** Join the parts of a route, each taken as text, and add those of `query` that have a value. */
export function route(parts: string[], query: Query = {}): string {
  const given = Object.entries(query).filter(([, value]) => value != null && value !== "");
  const search = new URLSearchParams(given.map(([name, value]) => [name, String(value)]));
  return parts.map(encodeURIComponent).join("/") + (given.length ? `?${search.toString()}` : "");
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

export class RefusalError extends Error {
  constructor(
    message: string,
    readonly status: number,
  ) {
    super(message);
  }
}

export class Server {
  constructor(private readonly settings: ServerConnection.ISettings) {}

  /** Reading does not count as activity, or an open panel would keep an idle server alive. */
  async read(path: string, signal?: AbortSignal): Promise<Response> {
    return this.request(withParameter(path, "no_track_activity=1"), { signal });
  }

  async get<T>(path: string, signal?: AbortSignal): Promise<T> {
    return (await this.read(path, signal)).json() as Promise<T>;
  }

  async post<T>(path: string, body: object = {}): Promise<T> {
    const response = await this.request(path, { method: "POST", body: JSON.stringify(body) });
    return response.json() as Promise<T>;
  }

  async delete(path: string): Promise<void> {
    await this.request(path, { method: "DELETE" });
  }

  /** Return an address from which the browser saves a file, with no need to hold it in memory. */
  linkTo(path: string): string {
    const xsrf = /\b_xsrf=([^;]*)/.exec(document.cookie)?.[1];
    return this.urlOf(xsrf ? withParameter(path, `_xsrf=${encodeURIComponent(xsrf)}`) : path);
  }

  openFeed(mayStart: boolean): WebSocket {
    const { wsUrl, token, appendToken, WebSocket } = this.settings;
    const query = { start: mayStart, token: appendToken ? token : null };
    return new WebSocket(URLExt.join(wsUrl, "junglegrid/") + route(["feed"], query));
  }

  private urlOf(path: string): string {
    return URLExt.join(this.settings.baseUrl, "junglegrid/v1/") + path;
  }

  private async request(path: string, init: RequestInit): Promise<Response> {
    let response: Response;
    try {
      response = await ServerConnection.makeRequest(this.urlOf(path), init, this.settings);
    } catch (cause) {
      throw new Error("The Jupyter server does not answer. Check that it is running.", { cause });
    }
    if (response.ok) return response;
    const body = (await response.json().catch(() => null)) as { message?: string } | null;
    throw new RefusalError(
      body?.message ?? `The Jupyter server answered with status ${response.status}. See its log.`,
      response.status,
    );
  }
}

function withParameter(path: string, parameter: string): string {
  return path + (path.includes("?") ? "&" : "?") + parameter;
}
