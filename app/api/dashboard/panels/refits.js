// The refit that is under way or how the last one ended, and those before it.

import { byId, h, patch } from "../core/dom.js";
import { duration, epoch, wholePercent } from "../core/format.js";
import { linkTo } from "../core/route.js";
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
  repair: "A damaged snapshot",
  upgrade: "An upgrade",
};
const STAGES = {
  walk: "finding who backs alike",
  topics: "fitting the topic model",
  ranker: "fitting the default model",
};

export const isUnfinished = (job) => job.finished_at === null;

const stageOf = (stage) => STAGES[stage.split(":")[0]] ?? stage;
const linkToSnapshot = (id) => h("a", { href: linkTo({ snapshot: id }) }, h("code", id));

function resultOf({ state, stage, detail, snapshot_id: id }) {
  if (state === "failed") return `${stage ? `While ${stageOf(stage)}` : "At its start"}: ${detail}.`;
  if (!id) return null;
  const fate = state === "refused" ? `, which was not activated: ${detail}` : detail && `: ${detail}`;
  return ["It made ", linkToSnapshot(id), fate ?? " and activated it", "."];
}

const COLUMNS = [
  ["Asked for", (job) => when(job.created_at)],
  ["By", (job) => TRIGGERS[job.trigger]],
  ["State", (job) => badge(...STATES[job.state])],
  [
    "Took",
    (job) => duration(job.finished_at && epoch(job.finished_at) - epoch(job.created_at)),
    ".number.wide-only",
  ],
  ["Result", resultOf, ".prose"],
];

function progressOf({ state, stage, progress }) {
  const text =
    state === "queued"
      ? "A refit is waiting for a worker."
      : `Refitting: ${stageOf(stage ?? "starting")}, ${wholePercent(progress)}`;
  return h(
    "div.note.refit",
    text,
    h("progress", { value: progress, "aria-label": "Progress of this stage" }),
  );
}

function endingOf(job) {
  const [tone, state] = STATES[job.state];
  const ending = `The last refit ${job.state === "refused" ? "was " : ""}${state.toLowerCase()} `;
  const unchanged = job.state !== "succeeded" && " Lists are served as before.";
  return h(`p.note.${tone}`, h("strong", ending, when(job.finished_at), ". "), resultOf(job), unchanged);
}

export function showRefits(jobs) {
  const current = jobs.findLast(isUnfinished);
  patch(byId("refit-progress"), current ? progressOf(current) : jobs.length > 0 && endingOf(jobs[0]));
  byId("refits").hidden = !jobs.length;
  patch(byId("refit-table"), table("Recent refits", COLUMNS, jobs.slice(0, MOST_SHOWN)));
}
