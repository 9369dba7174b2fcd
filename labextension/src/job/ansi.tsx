/** Turns lines with ANSI colours into spans, in the colours of the theme's own cell output. */

import Anser from "anser";
import * as React from "react";

export interface Span {
  text: string;
  className: string;
  style: React.CSSProperties;
}

function colour(name: string | null, trueColour: string | null, layer: "fg" | "bg") {
  if (name === "ansi-truecolor") return { value: `rgb(${trueColour})` };
  const palette = /^ansi-palette-(\d+)$/.exec(name ?? "");
  if (palette) {
    const [sample] = Anser.ansiToJson(`\x1b[38;5;${palette[1]}mx`, { remove_empty: true });
    return { value: `rgb(${sample.fg})` };
  }
  return { className: name && `${name.replace(/bright-(\w+)/, "$1-intense")}-${layer}` };
}

/** The lines are read together, since a colour lasts until it is reset. */
export function parseLines(lines: string[]): Span[][] {
  const parsed: Span[][] = [[]];
  for (const chunk of Anser.ansiToJson(lines.join("\n"), { use_classes: true })) {
    const fore = colour(chunk.fg, chunk.fg_truecolor, "fg");
    const back = colour(chunk.bg, chunk.bg_truecolor, "bg");
    const decorations = (chunk.decorations ?? []).map((name) => `ansi-${name}`);
    const className = [fore.className, back.className, ...decorations].filter(Boolean).join(" ");
    const style = { color: fore.value, backgroundColor: back.value };
    chunk.content.split("\n").forEach((text, at) => {
      if (at) parsed.push([]);
      if (text) parsed[parsed.length - 1].push({ text, className, style });
    });
  }
  return parsed;
}

/** Draw a line, marking where it holds `search`, even across a change of colour. */
export function AnsiLine({ spans, search }: { spans: Span[]; search: string }) {
  const whole = spans.map(({ text }) => text).join("");
  const pattern = new RegExp(search.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "gi");
  const edges = search
    ? [...whole.matchAll(pattern)].flatMap(({ index, 0: found }) => [index, index + found.length])
    : [];
  const drawn: React.ReactNode[] = [];
  let [at, edge] = [0, 0];
  for (const { text, className, style } of spans) {
    for (const end = at + text.length; at < end;) {
      while (edges[edge] <= at) edge++;
      const stop = Math.min(end, edges[edge] ?? end);
      const Tag = edge % 2 ? "mark" : "span";
      drawn.push(
        <Tag key={at} className={className} style={style}>
          {whole.slice(at, stop)}
        </Tag>,
      );
      at = stop;
    }
  }
  return <>{drawn}</>;
}
