export const Command = {
  showPanel: "junglegrid:show-panel",
  openJob: "junglegrid:open-job",
  openSweep: "junglegrid:open-sweep",
  openFiles: "junglegrid:open-files",
  startMachine: "junglegrid:start-machine",
  addRunner: "junglegrid:add-runner",
  inviteRunner: "junglegrid:invite-runner",
  configure: "junglegrid:configure",
  chooseTarget: "junglegrid:choose-target",
  setTarget: "junglegrid:set-target",
} as const;

export const CATEGORY = "Jungle Grid";
