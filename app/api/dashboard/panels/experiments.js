// A/B tests: their results, and starting and stopping one.

import { act } from "../core/actions.js";
import { get, path, post } from "../core/api.js";
import { intervalChart } from "../core/charts.js";
import { byId, h, onSubmit, patch } from "../core/dom.js";
import { Feed, reportIn } from "../core/feed.js";
import { count, percent } from "../core/format.js";
import { FALLBACK, MODELS } from "../core/models.js";
import { badge, button, chooser, clipped, empty, table, when } from "../core/widgets.js";

const form = byId("new-experiment");
const drawIntervals = intervalChart(byId("intervals").querySelector("canvas"));
let chosenId = null; // null follows the newest
let anyRunning = false;

const nameOf = (experiment) => experiment.name ?? `Experiment ${experiment.id}`;
const stateOf = (experiment) => (experiment.stopped_at ? badge("idle", "Stopped") : badge("good", "Running"));
const shareOf = (arm, arms) => percent(arm.weight / arms.reduce((sum, other) => sum + other.weight, 0));

function stop(experiment) {
  act({
    confirm: {
      question: "Stop this experiment?",
      effect:
        "Every backer goes back to the default model. It cannot be resumed, and later pledges do not count.",
      verb: "Stop",
    },
    async send() {
      await post(path`experiments/${experiment.id}/stop`);
      anyRunning = false;
      patch(form.querySelector(".problem"));
    },
    done: "The experiment is stopped.",
    feed: experimentsFeed,
  });
}

function resultsOf(experiment) {
  const { arms, started_at: started, stopped_at: stopped } = experiment;
  const columns = [
    ["Arm", (arm) => arm.name],
    ["Share", (arm) => shareOf(arm, arms), ".number.wide-only"],
    ["Backers", (arm) => count(arm.backers), ".number"],
    ["Converted", (arm) => count(arm.converted), ".number.wide-only"],
    ["Pledges", (arm) => count(arm.pledges), ".number.wide-only"],
    ["Rate", (arm) => h("strong", percent(arm.rate)), ".number"],
    ["95% interval", (arm) => arm.interval?.map(percent).join("–") ?? percent(null), ".number"],
  ];
  return [
    h(
      "header",
      h(
        "div",
        h("h2", nameOf(experiment)),
        h("p.hint", "Started ", when(started), stopped && [", stopped ", when(stopped)]),
      ),
      h("div.row", stateOf(experiment), !stopped && button("Stop experiment", () => stop(experiment))),
    ),
    h("p.reading", experiment.verdict.message),
    table("Arms", columns, arms),
  ];
}

function show({ items }) {
  anyRunning = items.some((experiment) => !experiment.stopped_at);
  const chosen = items.find((experiment) => experiment.id === chosenId) ?? items[0];
  const columns = [
    ["Experiment", (row) => chooser(row === chosen, clipped(nameOf(row))), ".fills"],
    ["Arms", (row) => row.arms.map((arm) => arm.name).join(", "), ".wide-only"],
    ["Started", (row) => when(row.started_at)],
    ["State", stateOf],
  ];
  function choose(row) {
    chosenId = row.id;
    show({ items });
  }
  patch(
    byId("experiment"),
    chosen
      ? resultsOf(chosen)
      : empty(
          "No experiment yet",
          "Start one to split backers between models and see which leads to more pledges.",
        ),
  );
  patch(
    byId("experiment-history"),
    items.length > 1 && [h("h3", "All experiments"), table("All experiments", columns, items, choose)],
  );
  byId("intervals").hidden = !chosen?.arms.some((arm) => arm.interval);
  drawIntervals(chosen?.arms.map((arm) => ({ label: arm.name, ...arm })) ?? []);
}

function start() {
  const weights = [...byId("arms").querySelectorAll("input")];
  const arms = weights
    .map((field) => ({ model: field.name, weight: field.valueAsNumber }))
    .filter((arm) => arm.weight > 0);
  const objection =
    (anyRunning && "One experiment runs at a time: stop the running one first.") ||
    (arms.length < 2 && "Give at least two models a weight above 0.");
  patch(form.querySelector(".problem"), objection);
  if (objection) return;
  const split = arms.map((arm) => `${shareOf(arm, arms)} to ${arm.model}`).join(", ");
  act({
    confirm: {
      question: "Start this experiment?",
      effect: `Backers will be split from now on: ${split}.`,
      verb: "Start",
    },
    async send() {
      const body = {
        name: byId("experiment-name").value,
        arms: Object.fromEntries(arms.map((arm) => [arm.model, arm.weight])),
      };
      await post("experiments", body);
      chosenId = null;
      form.reset();
    },
    done: "The experiment is running.",
    feed: experimentsFeed,
  });
}

function weightField([model, about]) {
  const value = model === "default" || model === FALLBACK ? 1 : 0;
  const field = h("input", { type: "number", name: model, value, min: 0, max: 1e6, step: "any" });
  return h("label", h("span", model, h("span.hint", about)), field);
}

export const experimentsFeed = new Feed({
  load: () => get("experiments"),
  show,
  report: reportIn(byId("experiments")),
  seconds: 3,
});

patch(byId("arms"), [...MODELS].map(weightField));
onSubmit(form, start);
