// The stored snapshots, and the controls that choose among them.

import { act } from "../core/actions.js";
import { get, lookUp, path, post } from "../core/api.js";
import { byId, h, patch } from "../core/dom.js";
import { Feed, reportIn } from "../core/feed.js";
import { count, duration, thousandths } from "../core/format.js";
import { badge, button, chooser, empty, table, when } from "../core/widgets.js";
import { showFigures } from "./figures.js";
import { isUnfinished, showRefits } from "./refits.js";

const PINNED = "Refits go on, but none is activated until you unpin it.";

let chosenId = null; // null follows the active snapshot
let titled = { id: null, projects: null };

const control = (route, done, confirm) =>
  act({ confirm, send: () => post(route), done, feed: snapshotsFeed });

function serve({ id, refusal }, verb) {
  const pin = verb === "Pin";
  const warning = refusal ? `It failed its checks: ${refusal}. ` : "";
  const effect =
    warning +
    (pin
      ? `Lists will come from it. ${PINNED}`
      : "Lists will come from it until the next refit. This ends any pin.");
  const route = pin ? path`snapshots/${id}/pin` : path`snapshots/${id}/activate`;
  control(route, `${id} is ${pin ? "pinned" : "active"}.`, { question: `${verb} ${id}?`, effect, verb });
}

function controls({ active, items }, jobs) {
  const at = items.findIndex((row) => row.id === active);
  const earlier = at >= 0 && items.slice(at + 1).find((row) => !row.refusal);
  const rollBack = () =>
    control("snapshots/rollback", "Rolled back, and pinned.", {
      question: `Roll back to ${earlier.id}?`,
      effect: `It will be served and pinned. ${PINNED}`,
      verb: "Roll back",
    });
  return [
    button("Roll back", rollBack, { enabled: Boolean(earlier) }),
    button("Refit now", () => control("refits", "A refit is queued."), {
      enabled: !jobs.some(isUnfinished),
      class: "primary",
    }),
  ];
}

function columns({ active, pinned }, chosen) {
  const state = (row) =>
    h(
      "div.row",
      row.id === active && badge("good", pinned ? "Active, pinned" : "Active"),
      row.refusal
        ? h("span.badge.bad", { title: row.refusal }, "Refused")
        : row.id !== active && badge("idle", "Stored"),
    );
  const quality = ({ figures: { validation } }) =>
    thousandths(validation.backers?.ndcg?.[validation.backers.chosen]);
  const actions = (row) =>
    h(
      "div.row",
      button("Activate", () => serve(row, "Activate"), {
        enabled: row.id !== active,
        "aria-label": `Activate ${row.id}`,
      }),
      row.id === active && pinned
        ? button("Unpin", () => control("snapshots/unpin", "Unpinned. The next refit will be activated."))
        : button("Pin", () => serve(row, "Pin"), { "aria-label": `Pin ${row.id}` }),
    );
  return [
    ["Snapshot", (row) => chooser(row === chosen, h("code", row.id))],
    ["State", state],
    ["Made", (row) => when(row.created_at)],
    ...["Pledges", "Backers", "Groups", "Projects"].map((name) => [
      name,
      (row) => count(row.figures[name.toLowerCase()]),
      ".number.wide-only",
    ]),
    ["NDCG@10", quality, ".number.wide-only"],
    [
      "Fit",
      ({ figures }) => `${duration(figures.seconds)}, ${figures.warm_start ? "warm" : "cold"}`,
      ".wide-only",
    ],
    ["Actions", actions],
  ];
}

async function load() {
  const [stored, { items: jobs }] = await Promise.all([get("snapshots"), get("refits")]);
  const withId = (id) => stored.items.find((row) => row.id === id);
  const chosen = withId(chosenId) ?? withId(stored.active) ?? stored.items[0];
  if (chosen && chosen.id !== titled.id) {
    titled = {
      id: chosen.id,
      projects: await lookUp(chosen.figures.topics.flatMap((topic) => topic.project_ids)),
    };
  }
  return { stored, jobs, chosen, projects: titled.projects };
}

function show({ stored, jobs, chosen, projects }) {
  function choose(row) {
    chosenId = row.id === stored.active ? null : row.id;
    snapshotsFeed.refresh();
  }
  patch(byId("snapshot-controls"), controls(stored, jobs));
  patch(
    byId("snapshot-table"),
    chosen
      ? table("Snapshots", columns(stored, chosen), stored.items, choose)
      : empty(
          "No snapshot yet",
          "Lists rely on status and metadata alone until the first refit. Load pledges, then press Refit now.",
        ),
    chosen?.refusal && h("p.problem", `${chosen.id} was not activated by its refit: ${chosen.refusal}.`),
  );
  showFigures(chosen, projects);
  showRefits(jobs);
}

export const snapshotsFeed = new Feed({ load, show, report: reportIn(byId("snapshots")), seconds: 1.5 });
