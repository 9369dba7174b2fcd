import { LabIcon } from "@jupyterlab/ui-components";

/** A chip with a grid on it. */
export const gridIcon = new LabIcon({
  name: "junglegrid:chip",
  svgstr: `<svg xmlns="http://www.w3.org/2000/svg" width="16" viewBox="0 0 24 24">
    <path class="jp-icon3" fill="#616161" fill-rule="evenodd" d="M8 1h2v3h4V1h2v3h2a2 2 0 0 1 2 2v2h3v2h-3v4h3v2h-3v2a2 2 0 0 1-2 2h-2v3h-2v-3h-4v3H8v-3H6a2 2 0 0 1-2-2v-2H1v-2h3v-4H1V8h3V6a2 2 0 0 1 2-2h2zM6 6v12h12V6zm2 2h3.3v3.3H8zm4.7 0H16v3.3h-3.3zM8 12.7h3.3V16H8zm4.7 0H16V16h-3.3z"/>
  </svg>`,
});
