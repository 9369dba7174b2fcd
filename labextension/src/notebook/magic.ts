/** Edits the magic's line at the top of a cell's source, leaving all else as it is. */

const MAGIC_LINE = /^\s*%%junglegrid(?!\S)(.*)(?:\n|$)/;
// Quoted text comes first, so that an option's name within it is passed over.
const TARGET = /"(?:\\.|[^"\\])*"|'[^']*'|(\s+(?:--target[=\s]|-t)\s*(?:"[^"]*"|'[^']*'|\S+))/g;
const OWN_LINES = /^%(?:(?:re)?load_ext\s+jupyter_junglegrid\b|junglegrid\s+use\b).*\n?/gm;

export const LOAD_LINE = "%load_ext jupyter_junglegrid";

export function loadsExtension(source: string): boolean {
  return /^\s*%(re)?load_ext\s+jupyter_junglegrid\b/m.test(source);
}

/** Return the lines that only work in the notebook's kernel, and the rest of the cell. */
export function splitOwnLines(source: string): [string, string] {
  const own = source.match(OWN_LINES);
  if (!own || MAGIC_LINE.test(source)) return ["", source];
  return [own.join("").trimEnd(), source.replace(OWN_LINES, "").replace(/^\n+|\n+$/g, "")];
}

export function bodyOf(source: string): string {
  return source.replace(MAGIC_LINE, "");
}

/** Return the target that a cell names, "" if it names none, or null if it has no magic. */
export function targetOf(source: string): string | null {
  const options = MAGIC_LINE.exec(source)?.[1];
  if (options === undefined) return null;
  const option = [...options.matchAll(TARGET)].findLast((match) => match[1])?.[1] ?? "";
  return option.replace(/^\s+(--target=?|-t)\s*|["']/g, "");
}

/** Return how many characters to replace at the start, and with what. Null takes the magic off. */
export function editFor(source: string, target: string | null): [number, string] {
  const [line = "", options = ""] = MAGIC_LINE.exec(source) ?? [];
  if (target === null) return [line.length, ""];
  if (targetOf(source) === target) return [0, ""];
  const others = options.replace(TARGET, (found, option?: string) => (option ? "" : found));
  return [line.length, `%%junglegrid${target && ` --target ${target}`}${others}\n`];
}
