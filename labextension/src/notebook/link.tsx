import * as React from "react";

import { route } from "../server";
import type { CellOrigin } from "../shapes";
import { useHost } from "../ui/context";
import { fileName } from "../ui/format";
import { Action } from "../ui/parts";
import { useResource } from "../ui/resource";
import { findNotebook, goToCell } from "./finding";

/** The button that leads from a job or a sweep to its cell. */
export function CellLink({ id }: { id: string }) {
  const host = useHost();
  const { data: origin } = useResource<CellOrigin>(route(["panel", "cells", id]));
  const [path, setPath] = React.useState<string>();
  React.useEffect(() => {
    // A notebook that cannot be found keeps its old name, and a click says why.
    if (origin) findNotebook(host, origin).then(setPath, () => setPath(origin.notebook));
  }, [host, origin]);
  if (!origin || !path) return null;
  return <Action onClick={() => goToCell(host, origin)}>Go to {fileName(path)}</Action>;
}
