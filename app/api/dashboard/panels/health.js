// The health summary. The API decides what is wrong; this shows it in the header, in tiles and in words.

import { UNREACHABLE, get, messageOf } from "../core/api.js";
import { byId, h, patch } from "../core/dom.js";
import { Feed } from "../core/feed.js";
import { count, dateTime, duration, followClock, plural } from "../core/format.js";
import { badge, table } from "../core/widgets.js";
import { FAULTS } from "./snapshots.js";
import { showTraffic } from "./traffic.js";

const STATUSES = {
  healthy: ["good", "Healthy"],
  warning: ["warn", "Needs a look"],
  degraded: ["bad", "Degraded"],
};
const REPLICA_STATES = {
  serving: ["good", "Serving"],
  silent: ["warn", "Silent"],
  stopped: ["idle", "Stopped"],
};
const unknown = (database) => ["Unknown", `The database is ${database}`, "idle"];

// By the `part` of their findings. Each gives [figure, remark, its tone if nothing is found].
const TILES = {
  errors({ last_5_minutes: { errors, requests } }) {
    return [count(errors), `of ${count(requests)} calls in 5 min`];
  },
  database({ database, open_projects: open }) {
    return {
      up: ["Up", plural(open, "open campaign")],
      locked: ["Locked", "Writes cannot commit"],
      down: ["Down", "Writes are refused"],
    }[database];
  },
  worker({ database, worker, status_lag_seconds: lag }) {
    if (database !== "up") return unknown(database);
    const remark = lag === null ? "No totals counted yet" : `Totals are ${duration(lag)} old`;
    return worker.running ? ["Running", remark] : ["Not running", remark, "idle"];
  },
  snapshot({ database, worker, snapshot_fault: fault }) {
    if (!worker) return unknown(database);
    if (fault) return [FAULTS[fault], "It is not being served"];
    const refitting = worker.refitting && "A refit is running";
    if (!worker.active_snapshot) return ["None yet", refitting || "No model is trained"];
    const since = `${worker.pinned ? "Pinned; " : ""}${plural(worker.pledges_since_snapshot, "pledge")} since`;
    return [`${duration(worker.snapshot_age_seconds)} old`, refitting || since];
  },
  replicas({ database, replicas }) {
    if (database !== "up") return unknown(database);
    const serving = replicas.filter((replica) => replica.state === "serving");
    const processes = serving.reduce((sum, replica) => sum + replica.processes_ready, 0);
    return [`${serving.length} serving`, `${processes} API process${processes === 1 ? "" : "es"}`];
  },
  redis({ replicas }) {
    const states = replicas.filter((replica) => replica.state === "serving").map((replica) => replica.redis);
    if (states.includes("down")) return ["Down", "Lists do not need it"];
    return states.includes("up")
      ? ["Up", "It has the latest totals"]
      : ["Not used", "It is optional", "idle"];
  },
};

const REPLICA_COLUMNS = [
  ["Replica", ({ host, pid }) => [host, " ", h("span.hint", `process ${pid}`)], ".wraps"],
  ["State", (replica) => badge(...REPLICA_STATES[replica.state])],
  ["Processes", (replica) => `${replica.processes_ready} of ${replica.processes}`, ".number.wide-only"],
  ["Snapshot", (replica) => h("code", replica.snapshot ?? "None"), ".wide-only"],
  ["Age of totals", (replica) => duration(replica.status_lag_seconds), ".number.wide-only"],
  ["Requests", (replica) => count(replica.requests), ".number"],
  ["Errors", (replica) => count(replica.errors), ".number"],
];

let lastHeard = null;

const toneOf = (finding) => finding && STATUSES[finding.level][0];

function tileOf(part, overview) {
  const [figure, remark, tone = "good"] = TILES[part](overview);
  const worst = overview.findings.find((finding) => finding.part === part);
  const name = part[0].toUpperCase() + part.slice(1);
  return h(`div.card.${toneOf(worst) ?? tone}`, h("dt", name), h("dd.figure", figure), h("dd.hint", remark));
}

function showVerdict(tone, text) {
  patch(byId("verdict"), h("a", { href: "#overview" }, badge(tone, text)));
}

function show(overview) {
  const { status, findings, replicas } = overview;
  lastHeard = Date.now();
  followClock(overview);
  showVerdict(...STATUSES[status]);
  // The database's trouble is every page's.
  const outage = findings.find((finding) => finding.part === "database");
  patch(byId("outage"), outage?.message);
  patch(
    byId("findings"),
    findings.map((finding) => finding !== outage && h(`li.note.${toneOf(finding)}`, finding.message)),
  );
  patch(
    document.querySelector(".tiles"),
    Object.keys(TILES).map((part) => tileOf(part, overview)),
  );
  byId("replicas").hidden = replicas.length < 2;
  patch(byId("replica-table"), table("Replicas", REPLICA_COLUMNS, replicas));
  showTraffic(overview);
}

function report(error) {
  for (const id of ["health", "traffic"]) byId(id).classList.toggle("stale", error !== null);
  if (!error) return;
  const since = lastHeard ? ` What you see is from ${dateTime(lastHeard)}.` : "";
  patch(byId("outage"), `${messageOf(error)}${since} Trying again…`);
  showVerdict("bad", error.status === UNREACHABLE ? "Unreachable" : "Failing");
}

export const healthFeed = new Feed({ load: () => get("overview"), show, report, seconds: 2 });
