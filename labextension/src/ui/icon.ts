import { LabIcon } from "@jupyterlab/ui-components";

/** A grid of four, of which one is a leaf. */
export const gridIcon = new LabIcon({
  name: "junglegrid:grid",
  svgstr: `<svg xmlns="http://www.w3.org/2000/svg" width="16" viewBox="0 0 24 24">
    <g class="jp-icon3" fill="#616161">
      <rect x="2" y="4" width="8" height="8" rx="1.5"/>
      <rect x="2" y="14" width="8" height="8" rx="1.5"/>
      <rect x="12" y="14" width="8" height="8" rx="1.5"/>
      <path d="M12 12V9a8 8 0 0 1 8-8h3v3a8 8 0 0 1-8 8z"/>
    </g>
  </svg>`,
});
