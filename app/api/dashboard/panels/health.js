// The health summary: the tiles, the verdict in the header, and the banner for an outage.

import { UNREACHABLE, get, messageOf } from "../core/api.js";
import { byId, h, patch } from "../core/dom.js";
import { Feed } from "../core/feed.js";
import { count, dateTime, duration, followClock, percent, plural } from "../core/format.js";
import { badge } from "../core/widgets.js";
import { showTraffic, total } from "./traffic.js";

const LATE_SLICES = 5;
const STOPPED_SLICES = 30;
const LOADING_SECONDS = 60;
const HIGH_FALLBACK_RATE = 0.5;
const FEWEST_LISTS = 20; // to judge that rate by
const DATABASE_DOWN =
  "The database is down. Lists are still served from memory, with ageing status; writes are refused until it is back.";
const UNKNOWN = ["idle", "Unknown", "The database is down"];

function toneOfAge(seconds, overview) {
  const slices = seconds / Math.max(overview.slice_seconds, 1);
  return slices > STOPPED_SLICES ? "bad" : slices > LATE_SLICES ? "warn" : "good";
}

// Each gives [tone, figure, remark].
const TILES = {
  "Snapshot age"({ worker, snapshot, snapshot_fault: fault }) {
    if (!worker) return UNKNOWN;
    const mishap = { failed: "The last refit failed", refused: "The last refit was refused" }[
      worker.last_refit_state
    ];
    if (!worker.active_snapshot) {
      return [
        "warn",
        "None yet",
        worker.refitting ? "The first refit is running" : (mishap ?? "Nothing has been trained"),
      ];
    }
    const age = duration(worker.snapshot_age_seconds);
    if (snapshot !== worker.active_snapshot) {
      return [
        worker.snapshot_age_seconds > LOADING_SECONDS ? "warn" : "good",
        age,
        fault ? `It is ${fault}, and will be refitted` : "Not loaded by this server yet",
      ];
    }
    if (worker.refitting) return ["good", age, "A refit is running"];
    if (mishap) return ["warn", age, mishap];
    return [
      "good",
      age,
      `${worker.pinned ? "Pinned; " : ""}${plural(worker.pledges_since_snapshot, "pledge")} since`,
    ];
  },
  "Status lag"(overview) {
    const lag = overview.status_lag_seconds;
    if (lag === null) return ["warn", "No status", "No slice has been made"];
    const tone = toneOfAge(lag, overview);
    return [
      tone,
      duration(lag),
      tone === "good" ? `A slice every ${duration(overview.slice_seconds)}` : "Sigma is out of date",
    ];
  },
  "Worker heartbeat"(overview) {
    if (!overview.worker) return UNKNOWN;
    const { heartbeat_age_seconds: age, writes_behind: behind } = overview.worker;
    if (age === null) return ["warn", "Never", "Is a worker running?"];
    const tone = toneOfAge(age, overview);
    return [
      tone,
      `${duration(age)} ago`,
      tone === "good" ? `${plural(behind, "write")} behind` : "Is a worker running?",
    ];
  },
  Database({ database, open_projects: open }) {
    return database === "up"
      ? ["good", "Up", plural(open, "open campaign")]
      : ["bad", "Down", "Writes are refused"];
  },
  Redis({ redis }) {
    if (redis === "up") return ["good", "Up", "It carries the status slices"];
    return redis === "down"
      ? ["warn", "Down", "Slices go through SQL for now"]
      : ["idle", "Not used", "Slices go through SQL"];
  },
  "Fallback rate"({ traffic }) {
    const lists = total(traffic, "lists");
    if (!lists) return ["idle", percent(null), "No lists in 5 minutes"];
    const fallbacks = total(traffic, "fallbacks");
    const high = lists >= FEWEST_LISTS && fallbacks / lists > HIGH_FALLBACK_RATE;
    return [
      high ? "warn" : "good",
      percent(fallbacks / lists),
      `${count(fallbacks)} of ${plural(lists, "list")} in 5 min`,
    ];
  },
};

let lastHeard = null;

function show(overview) {
  lastHeard = Date.now();
  followClock(overview);
  const tiles = Object.entries(TILES).map(([name, read]) => [name, ...read(overview)]);
  patch(
    document.querySelector(".tiles"),
    tiles.map(([name, tone, figure, remark]) =>
      h(`div.card.${tone}`, h("dt", name), h("dd.figure", figure), h("dd.hint", remark)),
    ),
  );
  const worst = ["bad", "warn"].find((level) => tiles.some(([, tone]) => tone === level)) ?? "good";
  patch(byId("verdict"), badge(worst, { good: "Healthy", warn: "Needs a look", bad: "Degraded" }[worst]));
  patch(byId("outage"), overview.database === "down" && DATABASE_DOWN);
  showTraffic(overview);
}

function report(error) {
  for (const id of ["health", "traffic"]) byId(id).classList.toggle("stale", error !== null);
  if (!error) return;
  const since = lastHeard ? ` What you see is from ${dateTime(lastHeard)}.` : "";
  patch(byId("outage"), `${messageOf(error)}${since} Trying again…`);
  patch(byId("verdict"), badge("bad", error.status === UNREACHABLE ? "Unreachable" : "Failing"));
}

export const healthFeed = new Feed({ load: () => get("overview"), show, report, seconds: 2 });
