/** Scrolls through any number of rows while only those in sight are in the page. */

import * as React from "react";

export const ROW_PX = 18;
const SPARE_ROWS = 15;
// Browsers cap an element's height, Firefox at under a million rows. Beyond this, a pixel of the
// scroll bar stands for several of the rows.
const MAX_HEIGHT_PX = 8_000_000;

/** How far down the rows the view is, in pixels, or "end" to stay with the last of them. */
export type Position = number | "end";

export function useHeight(element: React.RefObject<HTMLElement>): number {
  const [height, setHeight] = React.useState(0);
  React.useLayoutEffect(() => {
    const node = element.current as HTMLElement;
    // A hidden tab has no height, and should come back as it was.
    const observer = new ResizeObserver(() => node.clientHeight && setHeight(node.clientHeight));
    observer.observe(node);
    return () => observer.disconnect();
  }, [element]);
  return height;
}

export function firstRowAt(top: number): number {
  return Math.max(0, Math.floor(top / ROW_PX) - SPARE_ROWS);
}

interface ScrollerProps {
  viewport: React.RefObject<HTMLDivElement>;
  height: number;
  total: number;
  position: Position;
  onMove: (position: Position) => void;
  drawRow: (row: number) => React.ReactNode;
}

export function Scroller({ viewport, height, total, position, onMove, drawRow }: ScrollerProps) {
  const fullHeight = Math.min(total * ROW_PX, MAX_HEIGHT_PX);
  const lowestTop = Math.max(0, total * ROW_PX - height);
  const scale = lowestTop ? lowestTop / (fullHeight - height) : 1;
  const top = position === "end" ? lowestTop : Math.min(position, lowestTop);
  const first = firstRowAt(top);
  const end = Math.min(total, Math.ceil((top + height) / ROW_PX) + SPARE_ROWS);

  // Where the scroll bar was last put or seen, which tells the user's moves from our own.
  const known = React.useRef(0);
  React.useLayoutEffect(() => {
    const node = viewport.current as HTMLElement;
    if (Math.abs(known.current - top / scale) < 1 && node.scrollTop) return;
    node.scrollTo({ top: top / scale });
    known.current = node.scrollTop;
  });
  const onScroll = ({ currentTarget: node }: React.UIEvent) => {
    if (node.scrollTop === known.current || !node.clientHeight) return;
    known.current = node.scrollTop;
    const isAtEnd = node.scrollTop + node.clientHeight >= node.scrollHeight - 2;
    onMove(isAtEnd ? "end" : node.scrollTop * scale);
  };
  // The browser's own steps would skip rows once the scroll bar is scaled.
  const onKeyDown = (event: React.KeyboardEvent) => {
    const page = height - ROW_PX;
    const steps = { ArrowUp: -ROW_PX, ArrowDown: ROW_PX, PageUp: -page, PageDown: page };
    const step = { ...steps, Home: -Infinity, End: Infinity }[event.key];
    if (!step) return;
    event.preventDefault();
    onMove(top + step >= lowestTop ? "end" : Math.max(0, top + step));
  };
  return (
    <div
      ref={viewport}
      className="junglegrid-scroller jp-RenderedText"
      role="log"
      aria-live="off"
      aria-label="Log"
      tabIndex={0}
      onScroll={onScroll}
      onKeyDown={onKeyDown}
    >
      <div style={{ height: fullHeight }}>
        <pre
          style={{ transform: `translateY(${Math.round(top / scale - top) + first * ROW_PX}px)` }}
        >
          {Array.from({ length: Math.max(0, end - first) }, (_, at) => drawRow(first + at))}
        </pre>
      </div>
    </div>
  );
}
