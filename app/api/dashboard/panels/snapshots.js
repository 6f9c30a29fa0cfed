// The stored snapshots, and the controls that choose among them.

import { act } from "../core/actions.js";
import { get, lookUp, path, post } from "../core/api.js";
import { byId, h, patch } from "../core/dom.js";
import { Feed, reportIn } from "../core/feed.js";
import { count, duration, thousandths } from "../core/format.js";
import { go, param } from "../core/route.js";
import { adminNote, badge, button, chooser, empty, table, when } from "../core/widgets.js";
import { showFigures } from "./figures.js";
import { isUnfinished, showRefits } from "./refits.js";

const PINNED = "Refits go on, but none is activated until you unpin it.";
export const FAULTS = {
  damaged: "Damaged",
  outdated: "Outdated",
};

let titled = { id: null, projects: null };

/** Afterwards the figures follow the snapshot that serves. */
function control(route, done, confirm, query) {
  async function send() {
    await post(route, undefined, query);
    go({ snapshot: null }, { replace: true });
  }
  act({ confirm, send, done, feed: snapshotsFeed });
}

function serve({ id, refusal, rolled_back_at: rolledBack }, verb) {
  const pin = verb === "Pin";
  const effect = [
    refusal && `It failed its checks: ${refusal}.`,
    rolledBack && "Someone rolled back from it.",
    pin
      ? `Lists will come from it. ${PINNED}`
      : "Lists will come from it until the next refit. This ends any pin.",
  ];
  control(
    pin ? path`snapshots/${id}/pin` : path`snapshots/${id}/activate`,
    `${id} is ${pin ? "pinned" : "active"}.`,
    {
      question: `${verb} ${id}?`,
      effect: effect.filter(Boolean).join(" "),
      verb,
    },
  );
}

function controls({ rollback_to: id }, jobs) {
  const confirm = {
    question: `Roll back to ${id}?`,
    effect: `It will be served and pinned. ${PINNED}`,
    verb: "Roll back",
  };
  const rollBack = () =>
    control("snapshots/rollback", `Rolled back to ${id}, and pinned it.`, confirm, { to: id });
  return [
    button("Roll back", rollBack, { enabled: id !== null, admin: true }),
    button("Refit now", () => control("refits", "A refit is queued."), {
      enabled: !jobs.some(isUnfinished),
      admin: true,
      class: "primary",
    }),
  ];
}

/** Only the one that serves is called active. */
function stateOf(row, { active, serving, pinned }) {
  const badges = [
    row.id === serving &&
      (row.id === active ? ["good", pinned ? "Active, pinned" : "Active"] : ["warn", "Serving instead"]),
    row.fault && ["bad", FAULTS[row.fault]],
    row.id === active &&
      row.id !== serving &&
      (row.fault ? pinned && ["idle", "Pinned"] : ["idle", "Loading"]),
    row.refusal && ["bad", "Refused"],
    row.rolled_back_at && ["warn", "Rolled back"],
  ].filter(Boolean);
  return (badges.length ? badges : [["idle", "Stored"]]).map((one) => badge(...one));
}

function actionsOf(row, { active, pinned }) {
  function action(verb, run, enabled) {
    function onclick(event) {
      event.stopPropagation(); // which would also choose the row
      run(row, verb);
    }
    return button(verb, onclick, { enabled, admin: true, "aria-label": `${verb} ${row.id}` });
  }
  const unpin = () => control("snapshots/unpin", "Unpinned. The next refit will be activated.");
  return [
    action("Activate", serve, row.id !== active && !row.fault),
    row.id === active && pinned ? action("Unpin", unpin, true) : action("Pin", serve, !row.fault),
  ];
}

function columns(stored, chosen) {
  const quality = ({ figures: { validation } }) =>
    thousandths(validation.backers?.ndcg?.[validation.backers.chosen]);
  return [
    ["Snapshot", (row) => chooser(row === chosen, h("code", row.id))],
    ["State", (row) => h("div.row", stateOf(row, stored))],
    ["Made", (row) => when(row.created_at)],
    ...["Pledges", "Backers", "Groups", "Projects"].map((name) => [
      name,
      (row) => count(row.figures[name.toLowerCase()]),
      ".number.wide-only",
    ]),
    ["Accuracy", quality, ".number.wide-only"],
    ["Fitted in", (row) => duration(row.figures.seconds), ".number.wide-only"],
    ["Actions", (row) => h("div.row", actionsOf(row, stored))],
  ];
}

function faultNote({ active, serving, pinned, items }) {
  const fault = items.find((row) => row.id === active)?.fault;
  if (!fault) return null;
  const effect =
    serving === active
      ? "This server still has it in memory, but will lose it at a restart."
      : `${serving ?? "No snapshot"} serves in its place.`;
  const remedy =
    pinned && fault === "damaged"
      ? "No refit replaces it until you unpin it or activate another."
      : "A worker fits a new one.";
  return h(
    "p.note.bad",
    `The ${pinned ? "pinned" : "latest activated"} snapshot, ${active}, is ${fault}. ${effect} ${remedy}`,
  );
}

async function load() {
  // In this order, a refit that has ended has its snapshot in the table.
  const { items: jobs } = await get("refits");
  const stored = await get("snapshots");
  const withId = (id) => stored.items.find((row) => row.id === id);
  const chosen = withId(param("snapshot")) ?? withId(stored.serving) ?? stored.items[0];
  if (chosen && chosen.id !== titled.id) {
    const projects = await lookUp(chosen.figures.topics.flatMap((topic) => topic.project_ids));
    titled = { id: chosen.id, projects };
  }
  return { stored, jobs, chosen, projects: titled.projects };
}

function show({ stored, jobs, chosen, projects }) {
  const asked = param("snapshot");
  patch(byId("snapshot-controls"), controls(stored, jobs));
  patch(
    byId("snapshot-table"),
    adminNote("refit, roll back, activate or pin") ||
      (stored.items.length > 1 &&
        !stored.rollback_to &&
        h("p.hint", "There is no sound earlier snapshot to roll back to.")),
    faultNote(stored),
    asked && asked !== chosen?.id && h("p.note.warn", `The snapshot ${asked} is no longer stored.`),
    chosen
      ? table("Snapshots", columns(stored, chosen), stored.items, (row) => go({ snapshot: row.id }))
      : empty(
          "No snapshot yet",
          "Until the first refit, lists use no trained model. Load pledges, then press Refit now.",
        ),
  );
  showFigures(chosen, projects, chosen && stateOf(chosen, stored), stored.serving);
  showRefits(jobs);
}

export const snapshotsFeed = new Feed({ load, show, report: reportIn(byId("snapshots")), seconds: 1.5 });
