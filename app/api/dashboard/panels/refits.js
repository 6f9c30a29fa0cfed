// The refit that is under way, and those before it.

import { byId, h, patch } from "../core/dom.js";
import { duration, epoch, wholePercent } from "../core/format.js";
import { badge, table, when } from "../core/widgets.js";

const MOST_SHOWN = 8;
const STATES = {
  queued: ["idle", "Queued"],
  running: ["idle", "Running"],
  succeeded: ["good", "Succeeded"],
  refused: ["warn", "Refused"],
  failed: ["bad", "Failed"],
};
const TRIGGERS = {
  request: "A request",
  command: "crowdrec train",
  schedule: "The schedule",
  pledges: "New pledges",
  repair: "A repair",
  upgrade: "An upgrade",
};
const COLUMNS = [
  ["Asked for", (job) => when(job.created_at)],
  ["By", (job) => TRIGGERS[job.trigger]],
  ["State", (job) => badge(...STATES[job.state])],
  ["Took", (job) => duration(job.finished_at && epoch(job.finished_at) - epoch(job.created_at)), ".number"],
  [
    "Result",
    (job) => [
      job.snapshot_id && h("code", job.snapshot_id),
      job.snapshot_id && job.detail && ": ",
      job.detail,
    ],
    ".prose",
  ],
];

export const isUnfinished = (job) => job.finished_at === null;

function progressOf({ state, stage, progress }) {
  const text =
    state === "queued"
      ? "A refit is waiting for a worker."
      : `Refitting: ${stage ?? "starting"}, ${wholePercent(progress)}`;
  return h("div.refit", text, h("progress", { value: progress, "aria-label": "Progress of this stage" }));
}

export function showRefits(jobs) {
  const current = jobs.findLast(isUnfinished);
  patch(byId("refit-progress"), current && progressOf(current));
  byId("refits").hidden = !jobs.length;
  patch(byId("refit-table"), table("Recent refits", COLUMNS, jobs.slice(0, MOST_SHOWN)));
}
