// What one snapshot learned: its validation figures, likelihood trace and topics.

import { lineChart } from "../core/charts.js";
import { byId, h, patch } from "../core/dom.js";
import { percent, plural, thousandths } from "../core/format.js";
import { linkTo } from "../core/route.js";
import { badge, button, empty, gauge, table, when } from "../core/widgets.js";

const FIRST_TOPICS = 8;

const drawLikelihood = lineChart(byId("likelihood-chart"), [{ label: "Log-likelihood", tone: "accent" }], {
  across: "Pass",
});
const AUDIENCES = {
  backers: "returning backers",
  first_visits: "first visits",
  next_pledges: "the next pledge in a visit",
  groups: "groups",
  unseen_groups: "groups with no pledges of their own",
};
const CANDIDATES = {
  learned: "Tuned to your pledges",
  fixed: "Built-in settings",
  personalrank: "PersonalRank alone",
  trending: "Trending alone",
};
let allTopics = false;

function validationOf(audience, { chosen, cases, ndcg, standard_error: error } = {}) {
  const heading = h("h3", `For ${audience}`);
  if (!ndcg)
    return h("div", heading, h("p.hint", "Too few pledges to test on, so the built-in settings serve."));
  const rows = Object.entries(ndcg).sort(([, a], [, b]) => b - a);
  const columns = [
    ["Ranking", ([name]) => h("div.row", CANDIDATES[name] ?? name, name === chosen && badge("good", "Used"))],
    ["Accuracy", ([name, value]) => gauge(value, thousandths(value), name === chosen ? "" : "idle")],
  ];
  const basis = h("p.hint", `Tested on ${plural(cases, "case")}, to about ±${thousandths(2 * error)}`);
  return h("div", heading, basis, table(`Accuracy for ${audience}`, columns, rows));
}

function topicOf({ share, project_ids: ids, categories, words }, at, projects) {
  return h(
    "li",
    h("h3", h("bdi", categories.join(", ") || `Topic ${at + 1}`), h("span.hint", percent(share))),
    words.length > 0 && h("p.words", words.join(" · ")),
    ids.map((id) => h("p.typical", { dir: "auto" }, projects.get(id)?.title ?? id)),
  );
}

function settingsOf({ topic_settings: settings, topic_tuning: tuning }) {
  const basis = tuning
    ? `The topic model’s settings, chosen by testing on ${plural(tuning.cases, "group")}`
    : "The topic model’s settings: the built-in ones, as there were too few groups to test on";
  const values = Object.entries(settings).map(([name, value]) => h("code", `${name} ${value}`));
  return values.length > 0 && [h("summary.hint", basis), h("p", values)];
}

function headingOf({ id, created_at: made, refusal, figures }, state, serving) {
  return [
    h(
      "div.row",
      h("h2", "Figures of snapshot ", h("a.permalink", { href: linkTo({ snapshot: id }) }, h("code", id))),
      state,
      serving && id !== serving && h("a", { href: linkTo({ snapshot: null }) }, "Show the one that serves"),
    ),
    h(
      "p.hint",
      "Fitted ",
      when(made),
      ` to ${plural(figures.pledges, "pledge")} by ${plural(figures.backers, "backer")}.`,
      figures.kept_weights &&
        " Little had changed, so it kept the tuning and the accuracy figures of an earlier refit.",
    ),
    refusal && h("p.note.bad", `It failed its checks: ${refusal}.`),
  ];
}

/** `state` has the snapshot's badges, and `serving` is the id of the one that serves. */
export function showFigures(snapshot, projects, state, serving) {
  byId("snapshot").hidden = !snapshot;
  if (!snapshot) return;
  const { validation, likelihood, topics } = snapshot.figures;
  patch(byId("snapshot-heading"), headingOf(snapshot, state, serving));
  for (const label of document.querySelectorAll(".snapshot-id")) patch(label, snapshot.id);
  patch(
    byId("validation"),
    Object.entries(AUDIENCES).map(([name, audience]) => validationOf(audience, validation[name])),
  );

  byId("likelihood-chart").parentElement.hidden = !likelihood.length;
  drawLikelihood(
    likelihood.map((_, at) => at + 1),
    likelihood,
  );
  const ending = `It ended at ${thousandths(likelihood.at(-1))}.`;
  patch(byId("likelihood-end"), likelihood.length ? ending : "There was nothing to fit.");

  function toggle() {
    allTopics = !allTopics;
    showFigures(snapshot, projects, state, serving);
  }
  patch(
    byId("topics-of"),
    topics.length > FIRST_TOPICS && button(allTopics ? "Show fewer" : `Show the largest ${topics.length}`, toggle),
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
  );
  const settings = settingsOf(snapshot.figures);
  byId("topic-settings").hidden = !settings;
  patch(byId("topic-settings"), settings);
}
