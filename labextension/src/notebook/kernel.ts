/** Asks a notebook's kernel something, with no trace in its cells or its history. */

import type { ISessionContext } from "@jupyterlab/apputils";

const TRIES = 3;

interface Answer<T> {
  data?: { "application/json"?: T };
}

/** Run `code`, and return the JSON that `expression` then shows as, if the kernel can tell. */
export async function evaluate<T>(
  session: ISessionContext,
  expression: string,
  code = "",
): Promise<T | undefined> {
  await session.ready;
  const request = { code, silent: true, stop_on_error: false, user_expressions: { expression } };
  // A cell that fails takes all that waits behind it along, and so does a restart.
  for (let tried = 0; tried < TRIES; tried++) {
    const reply = await session.session?.kernel?.requestExecute(request).done.catch(() => null);
    if (reply?.content.status === "error") break;
    if (reply?.content.status === "ok") {
      return (reply.content.user_expressions.expression as Answer<T>).data?.["application/json"];
    }
  }
  return undefined;
}
