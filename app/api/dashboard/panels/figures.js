// What one snapshot learned: its validation figures, likelihood trace and topics.

import { lineChart } from "../core/charts.js";
import { byId, h, patch } from "../core/dom.js";
import { percent, plural, thousandths } from "../core/format.js";
import { badge, button, clipped, empty, gauge, table } from "../core/widgets.js";

const FIRST_TOPICS = 8;

const drawLikelihood = lineChart(byId("likelihood-chart"), [{ label: "Log-likelihood", tone: "accent" }], {
  across: "Sweep",
});
const AUDIENCES = {
  backers: "returning backers",
  first_visits: "first visits",
  next_pledges: "next pledges in a visit",
  groups: "groups",
  unseen_groups: "groups with no choices",
};
let allTopics = false;

function validationOf(audience, { chosen, cases, ndcg, standard_error: error } = {}) {
  const heading = h("h3", `For ${audience}`);
  if (!ndcg)
    return h("div", heading, empty("Not validated", "There were too few cases to hold out."));
  const rows = Object.entries(ndcg).sort(([, a], [, b]) => b - a);
  const columns = [
    ["Candidate", ([name]) => h("div.row", name, name === chosen && badge("good", "Chosen"))],
    ["NDCG@10", ([name, value]) => gauge(value, thousandths(value), name === chosen ? "" : "idle")],
  ];
  const basis = h("p.hint", `${plural(cases, "case")}; standard error ${thousandths(error)}`);
  return h("div", heading, basis, table(`Validation for ${audience}`, columns, rows));
}

function topicOf({ share, project_ids: ids, categories, words }, at, projects) {
  return h(
    "li",
    h("h3", clipped(categories.join(", ") || `Topic ${at + 1}`), h("span.hint", percent(share))),
    words.length > 0 && h("p.words", words.join(" · ")),
    ids.map((id) => clipped(projects.get(id)?.title ?? id)),
  );
}

function settingsOf({ topic_settings: settings, topic_tuning: tuning }) {
  const basis = tuning
    ? `Settings chosen on ${plural(tuning.cases, "held-out group")}, at ${plural(tuning.pledges, "pledge")}`
    : "Default settings, as too little could be held out";
  const values = Object.entries(settings).map(([name, value]) => h("code", `${name} ${value}`));
  return values.length > 0 && h("div.settings", h("span.hint", basis), h("p", values));
}

export function showFigures(snapshot, projects) {
  byId("snapshot").hidden = !snapshot;
  if (!snapshot) return;
  const { validation, likelihood, topics } = snapshot.figures;
  patch(
    byId("validation"),
    Object.entries(AUDIENCES).map(([name, audience]) => validationOf(audience, validation[name])),
  );

  byId("likelihood-chart").parentElement.hidden = !likelihood.length;
  drawLikelihood(
    likelihood.map((_, at) => at + 1),
    likelihood,
  );
  const ending = `${thousandths(likelihood.at(-1))} a token, after ${plural(likelihood.length, "sweep")}`;
  patch(byId("likelihood-end"), likelihood.length ? ending : "There was nothing to fit");

  function toggle() {
    allTopics = !allTopics;
    showFigures(snapshot, projects);
  }
  patch(
    byId("topics-of"),
    h("code.hint", snapshot.id),
    topics.length > FIRST_TOPICS && button(allTopics ? "Show fewer" : `Show all ${topics.length}`, toggle),
  );
  patch(
    byId("topics"),
    topics.length
      ? h(
          "ol.topics",
          (allTopics ? topics : topics.slice(0, FIRST_TOPICS)).map((topic, at) =>
            topicOf(topic, at, projects),
          ),
        )
      : empty("No topics", "This snapshot had no pledges to learn from."),
    settingsOf(snapshot.figures),
  );
}
