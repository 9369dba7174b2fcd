/** The orchestrator advises in commands and flags. The panel has buttons for the same. */

const LIMITS = "under Limits and defaults";

const REWORDINGS: [RegExp, string][] = [
  [/Run `junglegrid configure \w+`(, or set \w+)?/g, "Paste a token under Configure"],
  [/Set (DIGITALOCEAN_ENABLE_AMD)=true/g, "Tick $1 under Configure"],
  [/(?:Add a machine|Get one) with `junglegrid runner add[^.]*\./g, "Add or invite one."],
  [/Free one with `junglegrid down NAME`/g, "It is ordered once there is room. Stop one"],
  [/raise (JUNGLEGRID_\w+)(?=\.)/gi, `$& ${LIMITS}`],
  [/(raise JUNGLEGRID_\w+_BUDGET) wherever it is set/g, `$1 ${LIMITS}`],
  [/(The price rose, to .*?\.) Raise --max-price\./g, "$1 Nothing was ordered."],
  [/Raise --max-price/g, `Raise JUNGLEGRID_MAX_PRICE ${LIMITS}`],
  [/Give a longer --timeout, or use `junglegrid extend`/g, "To keep one longer, press Extend"],
  [/was (released|taken down) with `junglegrid (cluster )?down`/g, "was $1 on request"],
  [/Without --spot, that cannot happen/g, "Only spot machines are taken back"],
  [/ Run again with --keepalive to look into it\./g, ""],
  [/Fetch them with `junglegrid get`/g, "Download them with the folder icon on its card"],
  [/, or remove it with --force/g, " first. Removing it now loses that work"],
  [/; `junglegrid gpus` lists all/g, ""],
];

export function inPanelTerms(text: string): string {
  return REWORDINGS.reduce((result, [said, meant]) => result.replace(said, meant), text);
}
