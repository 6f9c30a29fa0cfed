// A/B tests: the list of them, and the one that the URL names or else the newest.

import { act } from "../core/actions.js";
import { get, path, post } from "../core/api.js";
import { byId, h, patch } from "../core/dom.js";
import { Feed, reportIn } from "../core/feed.js";
import { go, linkTo, param } from "../core/route.js";
import { adminNote, badge, button, chooser, clipped, empty, table, when } from "../core/widgets.js";
import { lengthOf, outcomeOf, showResults } from "./experiment-results.js";
import { offerExperiment, showForm } from "./new-experiment.js";

const nameOf = (experiment) => experiment.name || `Experiment ${experiment.id}`;
const isRunning = (experiment) => experiment.stopped_at === null;

function stop(experiment) {
  act({
    confirm: {
      question: `Stop “${nameOf(experiment)}”?`,
      effect: "Everyone goes back to the usual lists. It cannot be resumed, and later pledges do not count.",
      verb: "Stop",
    },
    send: () => post(path`experiments/${experiment.id}/stop`),
    done: "The experiment is stopped.",
    feed: experimentsFeed,
  });
}

function headingOf(experiment) {
  const { id, started_at: started, stopped_at: stopped } = experiment;
  return [
    h(
      "header",
      h(
        "div",
        h("h2", h("a.permalink", { href: linkTo({ experiment: id }) }, clipped(nameOf(experiment)))),
        h("p.hint", "Started ", when(started), stopped && [", stopped ", when(stopped)]),
      ),
      h(
        "div.row",
        stopped ? badge("idle", "Stopped") : badge("good", "Running"),
        !stopped && button("Stop experiment", () => stop(experiment), { admin: true }),
      ),
    ),
    !stopped && adminNote("stop it"),
  ];
}

function historyOf(items, chosen) {
  const columns = [
    ["Experiment", (row) => chooser(row === chosen, clipped(nameOf(row))), ".wraps"],
    ["Arms", (row) => row.arms.map((arm) => arm.name).join(", "), ".wraps.wide-only"],
    ["Started", (row) => when(row.started_at), ".wide-only"],
    ["Ran for", (row) => (isRunning(row) ? "Running" : lengthOf(row))],
    ["Result", (row) => badge(...outcomeOf(row))],
  ];
  function choose(row) {
    go({ experiment: row.id });
    byId("experiments").scrollIntoView();
  }
  return table("All experiments", columns, items, choose);
}

function show([{ items }, { items: shelves }]) {
  const asked = param("experiment");
  const chosen = asked ? items.find((experiment) => experiment.id === asked) : items[0];
  const missing = asked
    ? empty("No such experiment", `None has the id ${asked}.`)
    : empty(
        "No experiment yet",
        "Start one to learn whether CrowdRec’s lists raise more than your own ranking.",
      );
  patch(byId("experiment"), chosen ? headingOf(chosen) : missing);
  showResults(chosen);
  byId("experiment-history").hidden = items.every((experiment) => experiment === chosen);
  patch(byId("experiment-table"), historyOf(items, chosen));
  showForm(shelves, items.some(isRunning));
}

export const experimentsFeed = new Feed({
  load: () => Promise.all([get("experiments"), get("shelves")]),
  show,
  report: reportIn(byId("experiments")),
  seconds: 3,
});

offerExperiment(experimentsFeed);
