"use strict";(self.rspackChunkjupyter_junglegrid=self.rspackChunkjupyter_junglegrid||[]).push([[2],{27(e,r,i){var n=i(25),o=i.n(n),t=i(26),a=(i.n(t))()(o());a.push([e.id,`/* The widget's look, which the side panel builds on. */

/* Jupyter's theme variables, with fallbacks for editors that lack them. */
.junglegrid-job,
.junglegrid-root {
  --junglegrid-accent: var(--jp-brand-color1, #1976d2);
  --junglegrid-border: var(--jp-border-color2, #8884);
  --junglegrid-muted: var(--jp-ui-font-color2, #777);
}

.junglegrid-job {
  display: grid;
  grid-template-columns: minmax(0, 1fr);
  gap: 6px;
  box-sizing: border-box;
  max-width: 860px;
  margin-bottom: 4px;
  padding: 8px 12px;
  border: 1px solid var(--junglegrid-border);
  border-radius: 4px;
  color: var(--jp-ui-font-color1, inherit);
  font: var(--jp-ui-font-size1, 13px) / 1.4 var(--jp-ui-font-family, sans-serif);
  font-variant-numeric: tabular-nums;
}

.junglegrid-header { display: flex; flex-wrap: wrap; align-items: center; gap: 4px 8px; }
.junglegrid-title { flex: 1 1 12em; overflow-wrap: anywhere; }
.junglegrid-note { color: var(--junglegrid-muted); font-size: 12px; }

.junglegrid-figure { max-width: 100%; }
.junglegrid-figure:not([src]) { display: none; }

.junglegrid-pulse {
  width: 8px;
  height: 8px;
  border-radius: 50%;
  background: var(--junglegrid-accent);
}

@media (prefers-reduced-motion: no-preference) {
  .junglegrid-pulse { animation: junglegrid-pulse 1s infinite alternate; }
}

@keyframes junglegrid-pulse {
  to { opacity: 0.3; }
}

.junglegrid-button {
  padding: 2px 10px;
  border: 1px solid var(--jp-border-color1, #888);
  border-radius: 3px;
  background: var(--jp-layout-color1, transparent);
  color: var(--jp-ui-font-color1, inherit);
  font: 12px / 1.4 var(--jp-ui-font-family, sans-serif);
  white-space: nowrap;
  cursor: pointer;
}

.junglegrid-button:hover { background: var(--jp-layout-color2, #8882); }
.junglegrid-button:disabled { opacity: 0.45; pointer-events: none; }

.junglegrid-progress { display: flex; align-items: center; gap: 8px; }
.junglegrid-progress:empty { display: none; }
.junglegrid-progress progress { flex: 1; min-width: 0; accent-color: var(--junglegrid-accent); }

.junglegrid-phases {
  display: flex;
  flex-wrap: wrap;
  margin: 0;
  padding: 0;
  color: var(--junglegrid-muted);
  font-size: 12px;
  list-style: none;
}

.junglegrid-phases li + li::before { content: "›"; margin: 0 8px; font-weight: normal; }
.junglegrid-phases li:last-child { color: var(--jp-ui-font-color1, inherit); font-weight: 600; }

.junglegrid-gpus { display: grid; gap: 6px; }
.junglegrid-gpus:empty { display: none; }

.junglegrid-gpu { display: flex; align-items: center; gap: 12px; }

.junglegrid-charts {
  flex: 1;
  display: grid;
  grid-template-columns: repeat(auto-fit, minmax(140px, 1fr));
  gap: 6px 16px;
}

.junglegrid-chart { margin: 0; }
.junglegrid-chart figcaption { display: flex; justify-content: space-between; font-size: 12px; }
.junglegrid-chart figcaption span { color: var(--junglegrid-muted); }

.junglegrid-chart svg {
  display: block;
  width: 100%;
  height: 36px;
  border-bottom: 1px solid var(--junglegrid-border);
  background: #8881;
}

.junglegrid-chart polygon { fill: var(--junglegrid-accent); opacity: 0.15; }

.junglegrid-chart polyline {
  fill: none;
  stroke: var(--junglegrid-accent);
  stroke-width: 1.5;
  vector-effect: non-scaling-stroke;
}

/* Several GPUs make a table, with a row for each and the metrics named once. */
.junglegrid-gpus:has(.junglegrid-gpu + .junglegrid-gpu) { gap: 3px; padding-top: 18px; overflow-x: auto; }
.junglegrid-gpu:not(:only-child) { min-width: 560px; white-space: nowrap; }
.junglegrid-gpu:not(:only-child) .junglegrid-charts { grid-template-columns: 4fr 6fr 4fr 4fr; }

.junglegrid-gpu:not(:only-child) .junglegrid-chart {
  position: relative;
  display: flex;
  flex-direction: row-reverse;
  align-items: center;
  gap: 6px;
}

.junglegrid-gpu:not(:only-child) svg { flex: 1; width: 0; height: 20px; }
.junglegrid-gpu:not(:only-child) figcaption { min-width: 5.5ch; }
.junglegrid-gpu:not(:only-child) :nth-child(2) > figcaption { min-width: 13ch; }
.junglegrid-gpu:not(:only-child) figcaption span { position: absolute; bottom: 100%; left: 0; }
.junglegrid-gpu:not(:first-child) figcaption span { opacity: 0; }

.junglegrid-folds { display: flex; flex-wrap: wrap; gap: 2px 16px; }
.junglegrid-fold[open] { flex-basis: 100%; min-width: 0; }
.junglegrid-fold summary { color: var(--junglegrid-muted); font-size: 12px; cursor: pointer; }

.junglegrid-fold pre {
  max-height: 22em;
  margin: 4px 0;
  padding: 6px 8px;
  overflow: auto;
  background: #8881;
  font: 11px / 1.4 var(--jp-code-font-family, monospace);
  white-space: pre;
}
`,""]),i.d(r,{},{A:a})},31(e,r,i){var n=i(25),o=i.n(n),t=i(26),a=(i.n(t))()(o());a.push([e.id,`.junglegrid-form {
  width: min(460px, 80vw);
}
.junglegrid-form,
.junglegrid-form form {
  display: grid;
  grid-template-columns: minmax(0, 1fr);
  gap: 10px;
}
.junglegrid-form pre {
  max-height: 9em;
  padding: 6px 8px;
  overflow: auto;
  background: #8881;
  font: 11px / 1.4 var(--jp-code-font-family);
  white-space: pre;
}
.junglegrid-form details > .junglegrid-field {
  margin-top: 10px;
}

.junglegrid-dialog .jp-Dialog-content {
  max-height: 85vh;
}
.junglegrid-dialog .jp-Dialog-content > .junglegrid-problem {
  box-sizing: border-box;
  width: min(460px, 80vw);
  margin-top: 10px;
  overflow-wrap: anywhere;
}
.junglegrid-dialog .jp-mod-reject:disabled,
.junglegrid-dialog[aria-busy="true"] .jp-mod-accept {
  opacity: 0.5;
  cursor: progress;
}

.junglegrid-field {
  display: grid;
  gap: 2px;
}
.junglegrid-field label {
  font-size: 12px;
  font-weight: 600;
}
.junglegrid-field input:not([type="checkbox"]) {
  box-sizing: border-box;
  height: 28px;
  padding: 0 8px;
  border: 1px solid var(--jp-border-color1);
  border-radius: 3px;
  background: var(--jp-layout-color1);
  color: inherit;
  font: inherit;
}
.junglegrid-field input:disabled {
  opacity: 0.6;
}
.junglegrid-field[data-type="checkbox"] {
  grid-template-columns: auto 1fr;
  align-items: center;
  gap: 0 6px;
}
.junglegrid-field[data-type="checkbox"] input {
  order: -1;
  margin: 0;
}
.junglegrid-field[data-type="checkbox"] span {
  grid-column: 2;
}

.junglegrid-choice {
  display: grid;
  grid-template-columns: auto 1fr auto;
  align-items: center;
  gap: 8px;
  padding: 6px 8px;
  border-radius: 3px;
  cursor: pointer;
}
.junglegrid-choice:hover,
.junglegrid-choice:has(:checked) {
  background: var(--jp-layout-color2);
}
.junglegrid-choice input {
  margin: 0;
}
.junglegrid-choice .junglegrid-note {
  margin-left: 4px;
}
/* Room is kept for the terms, so that the offers do not move under the pointer. */
.junglegrid-terms[role="status"] {
  min-height: 5.6em;
}
.junglegrid-terms {
  padding: 6px 10px;
  border-left: 3px solid var(--junglegrid-accent);
}
`,""]),i.d(r,{},{A:a})},24(e,r,i){var n=i(25),o=i.n(n),t=i(26),a=i.n(t),l=i(27),d=i(28),g=i(29),p=i(30),u=i(31),s=a()(o());s.i(l.A),s.i(d.A),s.i(g.A),s.i(p.A),s.i(u.A),s.push([e.id,`
`,""]),i.d(r,{},{A:s})},30(e,r,i){var n=i(25),o=i.n(n),t=i(26),a=(i.n(t))()(o());a.push([e.id,`.junglegrid-main {
  display: flex;
  flex-direction: column;
  overflow: hidden auto;
  background: var(--jp-layout-color1);
}
.junglegrid-main > header {
  display: grid;
  grid-template-columns: minmax(0, 1fr);
  gap: 4px;
  padding: 12px 16px 8px;
}
.junglegrid-main h2 {
  flex: 1 1 10em;
  overflow: hidden;
  font-size: var(--jp-ui-font-size2);
  font-weight: 600;
  text-overflow: ellipsis;
  white-space: nowrap;
}
.junglegrid-main header [role="status"] {
  max-height: 7em;
  overflow: auto;
  white-space: pre-line;
}
.junglegrid-main > .junglegrid-gpus {
  padding: 0 16px 8px;
}

.junglegrid-main > .junglegrid-job-charts.junglegrid-fold {
  flex: none;
  padding: 0 16px 8px;
}
.junglegrid-job-charts .junglegrid-gpus {
  max-height: 40vh;
  margin-top: 4px;
  overflow: auto;
}
.junglegrid-job-charts .junglegrid-gpu:only-child svg {
  height: 48px;
}

.junglegrid-tabs {
  display: flex;
  flex: none;
  padding: 0 6px;
  overflow-x: auto;
  box-shadow: inset 0 -1px var(--junglegrid-border);
}
.junglegrid-tabs button {
  padding: 6px 10px;
  color: var(--junglegrid-muted);
  white-space: nowrap;
}
.junglegrid-tabs button[aria-selected="true"] {
  box-shadow: inset 0 -2px var(--junglegrid-accent);
  color: inherit;
}
.junglegrid-badge {
  padding: 0 6px;
  border-radius: 8px;
  background: #8883;
  font-size: 11px;
}
.junglegrid-tab {
  flex: 1 0 200px;
  overflow: auto;
}
.junglegrid-tab pre {
  padding: 10px 16px;
  font: 12px / 18px var(--jp-code-font-family);
  white-space: pre;
  overflow: visible;
}

.junglegrid-entries {
  display: grid;
  padding: 8px 16px;
}
.junglegrid-entries li {
  display: grid;
  grid-template-columns: 6.5em 1fr;
  align-items: baseline;
  gap: 8px;
  padding: 3px 8px;
  border-left: 3px solid transparent;
  white-space: pre-line;
}
.junglegrid-entries [data-level="warning"] {
  border-color: var(--jp-warn-color1);
}
.junglegrid-entries [data-level="error"] {
  border-color: var(--jp-error-color1);
}

.junglegrid-log-view {
  display: flex;
  flex-direction: column;
  height: 100%;
}
.junglegrid-log-view .junglegrid-filter {
  flex-wrap: wrap;
  padding: 6px 16px;
}
.junglegrid-log-view .jp-InputGroup {
  flex: 0 1 220px;
}
.junglegrid-log-view label {
  gap: 2px;
  font-size: 12px;
}

.junglegrid-scroller.jp-RenderedText {
  flex: 1 1 0;
  padding: 0;
  overflow: auto;
  overflow-anchor: none;
}

/* Spare rows must not lengthen the scroll bar, though a long one does widen it. */
.junglegrid-scroller > div {
  overflow: visible clip;
}
.junglegrid-scroller.jp-RenderedText pre {
  width: max-content;
  min-width: 100%;
  margin: 0;
  padding: 0;
  font: 12px / 18px var(--jp-code-font-family);
  white-space: pre;
}

/* The height is ROW_PX in scroller.tsx. */
.junglegrid-scroller [data-number] {
  height: 18px;
  padding-right: 16px;
}
.junglegrid-scroller [data-number]::before {
  content: attr(data-number);
  display: inline-block;
  width: calc(var(--digits) * 1ch);
  padding: 0 12px 0 16px;
  color: var(--jp-ui-font-color3);
  text-align: end;
}
.junglegrid-scroller [data-stream="stderr"] {
  box-shadow: inset 3px 0 color-mix(in srgb, var(--jp-error-color1) 50%, transparent);
}
.junglegrid-scroller [aria-current="true"] {
  background: #8882;
}
.junglegrid-scroller.jp-RenderedText pre mark {
  background: var(--jp-search-unselected-match-background-color);
  color: var(--jp-search-unselected-match-color);
}
.junglegrid-scroller.jp-RenderedText pre [aria-current="true"] mark {
  background: var(--jp-search-selected-match-background-color);
  color: var(--jp-search-selected-match-color);
}

.junglegrid-artifacts {
  display: grid;
  grid-template-columns: minmax(160px, 1fr) 2fr;
  height: 100%;
}
.junglegrid-artifacts > * {
  overflow: auto;
}
.junglegrid-artifacts .junglegrid-row > :first-child {
  padding-left: 16px;
}
.junglegrid-artifacts section {
  border-left: 1px solid var(--junglegrid-border);
}

/* Plots and pages are drawn for a white background, whatever the theme. */
.junglegrid-artifacts img {
  max-width: calc(100% - 24px);
  margin: 12px;
  background: #fff;
}
.junglegrid-artifacts iframe {
  display: block;
  width: 100%;
  height: 100%;
  border: 0;
  background: #fff;
}

.junglegrid-table {
  width: 100%;
  border-spacing: 0;
  white-space: nowrap;
}
.junglegrid-table :is(th, td) {
  max-width: 22em;
  padding: 4px 8px;
  overflow: hidden;
  border-bottom: 1px solid var(--junglegrid-border);
  text-align: start;
  text-overflow: ellipsis;
}
.junglegrid-table :is(th, td):first-child {
  padding-left: 16px;
}
.junglegrid-table th {
  position: sticky;
  top: 0;
  background: var(--jp-layout-color1);
  font-weight: 600;
}
.junglegrid-table tbody tr:hover {
  background: var(--jp-layout-color2);
}
.junglegrid-table [aria-sort="ascending"]::after {
  content: " ↑";
}
.junglegrid-table [aria-sort="descending"]::after {
  content: " ↓";
}

.junglegrid-workspace {
  flex: 1;
  max-width: 860px;
  padding: 0 6px;
  overflow: auto;
}
.junglegrid-workspace nav {
  padding-left: 2px;
}
.junglegrid-workspace .junglegrid-filter input {
  width: 12em;
}
.junglegrid-workspace .junglegrid-line {
  color: inherit;
}
.junglegrid-workspace time {
  min-width: 13em;
  text-align: end;
}
.junglegrid-workspace .junglegrid-line > :last-child {
  width: 16px;
}
.junglegrid-workspace svg {
  display: block;
}
`,""]),i.d(r,{},{A:a})},28(e,r,i){var n=i(25),o=i.n(n),t=i(26),a=(i.n(t))()(o());a.push([e.id,`.junglegrid-root {
  color: var(--jp-ui-font-color1);
  font: var(--jp-ui-font-size1) / 1.4 var(--jp-ui-font-family);
  font-variant-numeric: tabular-nums;
  overflow-wrap: anywhere;
}

:where(.junglegrid-root) :where(ul, ol, dl, dd, p, h2, pre) {
  margin: 0;
  padding: 0;
  list-style: none;
}
:where(.junglegrid-root) :where(button) {
  padding: 0;
  border: 0;
  background: none;
  color: inherit;
  font: inherit;
  text-align: start;
  cursor: pointer;
}
.junglegrid-root b {
  font-weight: 600;
}
.junglegrid-root code {
  padding: 0 2px;
  border-radius: 2px;
  background: #8882;
  font: 0.92em var(--jp-code-font-family);
}
.junglegrid-root input {
  accent-color: var(--jp-brand-color1);
}
.junglegrid-root :is(a, button, summary, input, select, [tabindex]):focus-visible {
  outline: 2px solid var(--jp-brand-color1);
  outline-offset: -2px;
}
.junglegrid-root input:is([type="checkbox"], [type="radio"]):focus-visible {
  outline-offset: 1px;
}
.junglegrid-root a.junglegrid-button {
  color: inherit;
  text-decoration: none;
}

.junglegrid-line {
  display: flex;
  align-items: center;
  gap: 6px;
  white-space: nowrap;
}
.junglegrid-grow {
  flex: 1;
  min-width: 0;
  overflow: hidden;
  text-overflow: ellipsis;
  white-space: nowrap;
}
.junglegrid-actions {
  display: flex;
  flex-wrap: wrap;
  gap: 6px;
}
.junglegrid-actions:empty {
  display: none;
}
.junglegrid-bad {
  color: var(--jp-error-color1);
}
.junglegrid-link {
  color: var(--jp-content-link-color);
  text-decoration: underline;
}

.junglegrid-icon-button {
  display: grid;
  flex: none;
  place-items: center;
  width: 24px;
  height: 24px;
  border-radius: 3px;
}
.junglegrid-icon-button:hover {
  background: #8883;
}
.junglegrid-icon-button:disabled {
  opacity: 0.35;
  pointer-events: none;
}
.junglegrid-icon-button svg {
  display: block;
}
.junglegrid-root button[aria-busy="true"] {
  cursor: progress;
}

/* A status is told by shape as well as by colour: a sign, a disc, or a ring. */
.junglegrid-mark {
  display: grid;
  flex: none;
  place-items: center;
  width: 12px;
  color: var(--jp-ui-font-color2);
  line-height: 1;
}
.junglegrid-mark:empty::before {
  content: "";
  box-sizing: border-box;
  width: 8px;
  height: 8px;
  border: 1.5px solid;
  border-radius: 50%;
  background: currentcolor;
}
.junglegrid-mark[data-tone="waiting"]::before {
  background: none;
}
.junglegrid-mark[data-tone="good"] {
  color: var(--jp-success-color1);
}
.junglegrid-mark[data-tone="busy"] {
  color: var(--jp-brand-color1);
}
.junglegrid-mark[data-tone="warning"] {
  color: var(--jp-warn-color1);
}
.junglegrid-mark[data-tone="bad"] {
  color: var(--jp-error-color1);
}

.junglegrid-empty {
  display: grid;
  justify-items: start;
  gap: 8px;
  padding: 12px;
  color: var(--jp-ui-font-color2);
}

.junglegrid-problem {
  display: grid;
  flex: none;
  justify-items: start;
  gap: 6px;
  padding: 6px 10px;
  border-left: 3px solid var(--jp-warn-color1);
  background: color-mix(in srgb, var(--jp-warn-color1) 14%, transparent);
  font-size: 12px;
  white-space: pre-line;
}
.junglegrid-problem:empty {
  display: none;
}

.junglegrid-filter {
  display: flex;
  flex: none;
  align-items: center;
  gap: 6px;
  padding: 6px 8px;
}
.junglegrid-filter .jp-HTMLSelect {
  position: relative;
}
.junglegrid-filter .jp-InputGroup {
  flex: 1;
  min-width: 0;
}
.junglegrid-filter input:not([type="checkbox"]) {
  box-sizing: border-box;
  width: 100%;
  height: 26px;
  padding: 0 26px 0 8px;
  border: 1px solid var(--jp-border-color1);
  border-radius: 3px;
  background: var(--jp-layout-color1);
  box-shadow: none;
  color: inherit;
  font: inherit;
}
.junglegrid-filter .jp-InputGroupAction {
  padding: 5px;
}

.junglegrid-row {
  display: flex;
  align-items: center;
}
.junglegrid-row:hover,
.junglegrid-row[aria-current="true"] {
  background: var(--jp-layout-color2);
}
.junglegrid-row > :first-child {
  flex: 1;
  min-width: 0;
  padding: 4px 10px;
}
.junglegrid-row > .junglegrid-icon-button {
  margin-right: 6px;
}

.junglegrid-picker .jp-HTMLSelect {
  position: relative;
}
`,""]),i.d(r,{},{A:a})},29(e,r,i){var n=i(25),o=i.n(n),t=i(26),a=(i.n(t))()(o());a.push([e.id,`.junglegrid-panel {
  display: flex;
  flex-direction: column;
  min-width: var(--jp-sidebar-min-width);
  overflow: hidden auto;
  background: var(--jp-layout-color1);
}
.junglegrid-section {
  display: flex;
  flex: none;
  flex-direction: column;
  border-top: 1px solid var(--jp-border-color2);
}
.junglegrid-section[data-open="true"] {
  flex: 0 1 auto;
  min-height: 130px;
}
/* The others give way, so that what costs money stays in sight with its buttons. */
.junglegrid-section[data-open="true"][aria-label="Machines"] {
  flex: none;
  min-height: 0;
  max-height: 55%;
}
.junglegrid-section[data-open="true"][aria-label="Jobs"] {
  flex: 1 0 130px;
}
.junglegrid-section > header {
  display: flex;
  flex: none;
  align-items: center;
  padding-right: 6px;
}
.junglegrid-section h2 {
  flex: 1;
  font-size: var(--jp-ui-font-size0);
  font-weight: 600;
}
.junglegrid-section h2 button {
  display: flex;
  align-items: center;
  gap: 2px;
  width: 100%;
  height: 28px;
  padding-left: 6px;
  letter-spacing: 0.5px;
  text-transform: uppercase;
}
.junglegrid-section h2 svg {
  display: block;
}
.junglegrid-section > div {
  display: flex;
  flex: auto;
  flex-direction: column;
  overflow: hidden auto;
}
.junglegrid-section .junglegrid-empty {
  padding-top: 4px;
}
.junglegrid-section .junglegrid-filter {
  padding-top: 0;
}

.junglegrid-figures {
  display: flex;
  justify-content: space-between;
  gap: 8px;
  padding: 10px 12px 8px;
  white-space: nowrap;
}
.junglegrid-figures[data-stale="true"] {
  opacity: 0.5;
}
.junglegrid-figures div {
  display: flex;
  flex-direction: column-reverse;
}
.junglegrid-figures div:nth-child(2) {
  text-align: center;
}
.junglegrid-figures div:last-child {
  text-align: end;
}
.junglegrid-figures dd {
  font-size: 18px;
  font-weight: 600;
  line-height: 1.2;
}
.junglegrid-figures dt {
  color: var(--junglegrid-muted);
  font-size: 11px;
}

.junglegrid-alarm {
  padding: 8px 12px;
  background: var(--jp-error-color0);
  color: #fff;
  font-size: 12px;
}
.junglegrid-alarm a {
  color: inherit;
  text-decoration: underline;
}
.junglegrid-alarm code {
  color: inherit;
}
.junglegrid-alarm b {
  display: block;
  font-size: 13px;
}
.junglegrid-alarmed-tab svg .jp-icon3[fill] {
  fill: var(--jp-error-color1);
}

.junglegrid-departure {
  display: grid;
  grid-template-columns: minmax(0, 1fr) auto;
  margin-bottom: 4px;
  padding: 6px 6px 6px 8px;
  border-left: 3px solid var(--jp-warn-color1);
  background: color-mix(in srgb, var(--jp-warn-color1) 14%, transparent);
  font-size: 12px;
}

[aria-label="Spending"] > header > span {
  padding-right: 4px;
}
[aria-label="Spending"] .junglegrid-figures {
  padding: 0 10px 6px;
}
[aria-label="Spending"] .junglegrid-figures dd {
  font-size: 15px;
}
.junglegrid-budget {
  display: grid;
  padding: 0 10px 6px;
  font-size: 12px;
}
.junglegrid-budget progress {
  width: 100%;
  accent-color: var(--junglegrid-accent);
}
.junglegrid-budget[data-warned="true"] progress {
  accent-color: var(--jp-warn-color1);
}
.junglegrid-days {
  margin: 2px 10px 6px;
}
.junglegrid-days ol {
  display: flex;
  gap: 1px;
  height: 40px;
  border-bottom: 1px solid var(--jp-border-color1);
}
.junglegrid-days li {
  display: grid;
  flex: 1;
  align-items: end;
}
.junglegrid-days li:hover {
  background: #8883;
}
.junglegrid-days li span {
  min-height: 1px;
  background: var(--junglegrid-accent);
}
.junglegrid-days figcaption {
  display: flex;
  justify-content: space-between;
}

.junglegrid-card {
  display: grid;
  grid-template-columns: minmax(0, 1fr);
  gap: 4px;
  padding: 8px 10px;
  border-bottom: 1px solid var(--junglegrid-border);
}
.junglegrid-card .junglegrid-icon-button {
  margin: -4px -3px;
}
.junglegrid-card code {
  display: inline-block;
}
.junglegrid-card:first-child {
  padding-top: 4px;
}
.junglegrid-card:last-child {
  border-bottom: 0;
}
.junglegrid-card[data-tone="bad"] {
  background: color-mix(in srgb, var(--jp-error-color1) 10%, transparent);
}
[aria-label="Providers"] .junglegrid-card b {
  white-space: normal;
}
.junglegrid-card .junglegrid-charts {
  grid-template-columns: 2fr 3fr;
  gap: 8px;
  white-space: nowrap;
}
.junglegrid-card .junglegrid-chart figcaption {
  gap: 4px;
  font-size: 11px;
}
.junglegrid-card .junglegrid-chart svg {
  height: 24px;
}

.junglegrid-section .junglegrid-rows {
  overflow: hidden auto;
}
.junglegrid-section .junglegrid-row > :first-child {
  display: grid;
  grid-template-columns: auto minmax(0, 1fr) auto;
  align-items: center;
  gap: 0 6px;
}
.junglegrid-detail {
  grid-column: 2 / -1;
  overflow: hidden;
  text-overflow: ellipsis;
  white-space: nowrap;
}
.junglegrid-pager {
  display: flex;
  align-items: center;
  justify-content: center;
  gap: 8px;
  margin-top: auto;
  border-top: 1px solid var(--junglegrid-border);
}

.junglegrid-status button {
  display: flex;
  align-items: center;
  gap: 4px;
  height: var(--jp-statusbar-height);
  padding: 0 6px;
  white-space: nowrap;
}
.junglegrid-status button:hover {
  background: var(--jp-layout-color3);
}
.junglegrid-status svg {
  display: block;
  width: 14px;
}
.junglegrid-status button[data-warned="true"] {
  background: color-mix(in srgb, var(--jp-warn-color1) 35%, transparent);
}
.junglegrid-status button[data-alarmed="true"] {
  background: var(--jp-error-color0);
  color: #fff;
}
.junglegrid-status button[data-alarmed="true"] .jp-icon3[fill] {
  fill: #fff;
}
`,""]),i.d(r,{},{A:a})},26(e){e.exports=function(e){var r=[];return r.toString=function(){return this.map(function(r){var i="",n=void 0!==r[5];return r[4]&&(i+="@supports (".concat(r[4],") {")),r[2]&&(i+="@media ".concat(r[2]," {")),n&&(i+="@layer".concat(r[5].length>0?" ".concat(r[5]):""," {")),i+=e(r),n&&(i+="}"),r[2]&&(i+="}"),r[4]&&(i+="}"),i}).join("")},r.i=function(e,i,n,o,t){"string"==typeof e&&(e=[[null,e,void 0]]);var a={};if(n)for(var l=0;l<this.length;l++){var d=this[l][0];null!=d&&(a[d]=!0)}for(var g=0;g<e.length;g++){var p=[].concat(e[g]);n&&a[p[0]]||(void 0!==t&&(void 0===p[5]||(p[1]="@layer".concat(p[5].length>0?" ".concat(p[5]):""," {").concat(p[1],"}")),p[5]=t),i&&(p[2]&&(p[1]="@media ".concat(p[2]," {").concat(p[1],"}")),p[2]=i),o&&(p[4]?(p[1]="@supports (".concat(p[4],") {").concat(p[1],"}"),p[4]=o):p[4]="".concat(o)),r.push(p))}},r}},25(e){e.exports=function(e){return e[1]}},17(e,r,i){i.r(r);var n=i(18),o=i.n(n),t=i(19),a=i.n(t),l=i(20),d=i.n(l),g=i(21),p=i.n(g),u=i(22),s=i.n(u),c=i(23),j=i.n(c),f=i(24),x={};x.styleTagTransform=j(),x.setAttributes=p(),x.insert=d().bind(null,"head"),x.domAPI=a(),x.insertStyleElement=s(),o()(f.A,x);let h=f.A&&f.A.locals?f.A.locals:void 0;i.d(r,{},{default:h})},18(e){var r=[];function i(e){for(var i=-1,n=0;n<r.length;n++)if(r[n].identifier===e){i=n;break}return i}function n(e,n){for(var o={},t=[],a=0;a<e.length;a++){var l=e[a],d=n.base?l[0]+n.base:l[0],g=o[d]||0,p="".concat(d," ").concat(g);o[d]=g+1;var u=i(p),s={css:l[1],media:l[2],sourceMap:l[3],supports:l[4],layer:l[5]};if(-1!==u)r[u].references++,r[u].updater(s);else{var c=function(e,r){var i=r.domAPI(r);return i.update(e),function(r){r?(r.css!==e.css||r.media!==e.media||r.sourceMap!==e.sourceMap||r.supports!==e.supports||r.layer!==e.layer)&&i.update(e=r):i.remove()}}(s,n);n.byIndex=a,r.splice(a,0,{identifier:p,updater:c,references:1})}t.push(p)}return t}e.exports=function(e,o){var t=n(e=e||[],o=o||{});return function(e){e=e||[];for(var a=0;a<t.length;a++){var l=i(t[a]);r[l].references--}for(var d=n(e,o),g=0;g<t.length;g++){var p=i(t[g]);0===r[p].references&&(r[p].updater(),r.splice(p,1))}t=d}}},20(e){var r={};e.exports=function(e,i){var n=function(e){if(void 0===r[e]){var i=document.querySelector(e);if(window.HTMLIFrameElement&&i instanceof window.HTMLIFrameElement)try{i=i.contentDocument.head}catch(e){i=null}r[e]=i}return r[e]}(e);if(!n)throw Error("Couldn't find a style target. This probably means that the value for the 'insert' parameter is invalid.");n.appendChild(i)}},22(e){e.exports=function(e){var r=document.createElement("style");return e.setAttributes(r,e.attributes),e.insert(r,e.options),r}},21(e,r,i){e.exports=function(e){var r=i.nc;r&&e.setAttribute("nonce",r)}},19(e){e.exports=function(e){if("u"<typeof document)return{update:function(){},remove:function(){}};var r=e.insertStyleElement(e);return{update:function(i){var n,o,t;n="",i.supports&&(n+="@supports (".concat(i.supports,") {")),i.media&&(n+="@media ".concat(i.media," {")),(o=void 0!==i.layer)&&(n+="@layer".concat(i.layer.length>0?" ".concat(i.layer):""," {")),n+=i.css,o&&(n+="}"),i.media&&(n+="}"),i.supports&&(n+="}"),(t=i.sourceMap)&&"u">typeof btoa&&(n+="\n/*# sourceMappingURL=data:application/json;base64,".concat(btoa(unescape(encodeURIComponent(JSON.stringify(t))))," */")),e.styleTagTransform(n,r,e.options)},remove:function(){var e;null===(e=r).parentNode||e.parentNode.removeChild(e)}}}},23(e){e.exports=function(e,r){if(r.styleSheet)r.styleSheet.cssText=e;else{for(;r.firstChild;)r.removeChild(r.firstChild);r.appendChild(document.createTextNode(e))}}}}]);