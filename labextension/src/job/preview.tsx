/** Shows an artifact. A machine wrote it, so it is never given a way to run a script. */

import * as React from "react";

import { messageOf, type Server } from "../server";
import type { Artifact } from "../shapes";
import { useHost } from "../ui/context";
import { Empty, Problem } from "../ui/parts";
import { size } from "../ui/views";

const MAX_TEXT_BYTES = 250_000;
const MAX_MEDIA_BYTES = 20_000_000;
const IMAGE = /^image\/(png|jpeg|gif|webp|avif|bmp|svg\+xml)$/;
// The frame's sandbox stops scripts; this stops the page from fetching anything as well.
const POLICY = `<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">`;

async function readStart(response: Response, maxBytes: number): Promise<Blob> {
  const reader = (response.body as ReadableStream<Uint8Array<ArrayBuffer>>).getReader();
  const pieces = [];
  for (let bytes = 0; bytes < maxBytes;) {
    const { value } = await reader.read();
    if (!value) break;
    pieces.push(value);
    bytes += value.length;
  }
  await reader.cancel();
  return new Blob(pieces).slice(0, maxBytes);
}

/** Not a blob: URL, which has Jupyter's origin: an SVG opened from one would run its scripts. */
function toDataUrl(blob: Blob): Promise<string> {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result as string);
    reader.onerror = () => reject(new Error("The file could not be read. Download it instead."));
    reader.readAsDataURL(blob);
  });
}

/** Return the text in a file, or null if it is binary. */
function decode(bytes: Uint8Array): string | null {
  const mark = bytes[0] * 256 + bytes[1];
  const encoding = { 0xfffe: "utf-16le", 0xfeff: "utf-16be" }[mark] ?? "utf-8";
  const text = new TextDecoder(encoding).decode(bytes, { stream: true });
  return text.includes("\0") ? null : text;
}

async function draw(server: Server, path: string, artifact: Artifact, signal: AbortSignal) {
  const { filename, content_type: type, size_bytes: bytes } = artifact;
  const isMedia = IMAGE.test(type) || type === "text/html";
  if (isMedia && bytes > MAX_MEDIA_BYTES) {
    return (
      <Empty>This is over the {size(MAX_MEDIA_BYTES)} that a preview shows. Download it.</Empty>
    );
  }
  const response = await server.read(path, signal);
  const start = await readStart(response, isMedia ? MAX_MEDIA_BYTES : MAX_TEXT_BYTES);
  if (IMAGE.test(type)) {
    return <img alt={filename} src={await toDataUrl(new Blob([start], { type }))} />;
  }
  const text = decode(new Uint8Array(await start.arrayBuffer()));
  if (text === null) return <Empty>This file is not text or an image. Download it.</Empty>;
  if (isMedia) return <iframe title={filename} sandbox="" srcDoc={POLICY + text} />;
  return (
    <>
      <pre tabIndex={0}>{text}</pre>
      {bytes > start.size && (
        <Empty>That is the first {size(start.size)}. Download it for all.</Empty>
      )}
    </>
  );
}

export function Preview({ artifact, path }: { artifact: Artifact; path: string }) {
  const { server } = useHost().grid;
  // The list is fetched again and again, and the file should not be.
  const [shown] = React.useState(artifact);
  const [content, setContent] = React.useState(<Empty>Loading…</Empty>);
  React.useEffect(() => {
    const stopper = new AbortController();
    draw(server, path, shown, stopper.signal)
      .then(setContent)
      .catch((error) => setContent(<Problem>{messageOf(error)}</Problem>));
    return () => stopper.abort();
  }, [server, path, shown]);
  return content;
}
