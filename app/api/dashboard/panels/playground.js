// One backer's, group's or visitor's list from several models, side by side.

import { messageOf } from "../core/api.js";
import { byId, h, onSubmit, patch } from "../core/dom.js";
import { Feed } from "../core/feed.js";
import { count, dateTime, plural } from "../core/format.js";
import { MODELS } from "../core/models.js";
import { currentPage, go, onRoute, param } from "../core/route.js";
import { empty } from "../core/widgets.js";
import { itemsOf, previews } from "./lists.js";
import { describe } from "./profile.js";
import { Whom } from "./whom.js";

const [form, compared, holder] = ["question", "compared", "lists"].map(byId);
const whom = new Whom(form, "Lists for", "backer");
const selects = [...form.querySelectorAll("select[name]")];
let shownQuestion = null;

const usualOf = (select) => [...select.options].find((option) => option.defaultSelected).value;
const askedOf = (select) =>
  [...select.options].some(({ value }) => value === param(select.name))
    ? param(select.name)
    : usualOf(select);
const askedModels = () =>
  [...MODELS.keys()].filter((model) => param("models")?.split(" ").includes(model) ?? true);

function columnOf(list, answer) {
  const { model, members } = list;
  return h(
    "article.card",
    { "aria-label": model },
    h(
      "header",
      h("h2", model),
      h("p.hint", MODELS.get(model)),
      members && h("p.hint", `${count(members.known)} of ${plural(members.total, "member")} with a history`),
    ),
    itemsOf(list, answer),
  );
}

function basisOf({ snapshot, status_as_of: asOf }) {
  const models = snapshot ? `The models are those of snapshot ${snapshot}.` : "No model has been fitted yet.";
  return asOf ? `${models} Funding is as of ${dateTime(asOf)}.` : models;
}

function showOnly(...content) {
  byId("answer").hidden = true;
  patch(holder, content);
}

async function load() {
  const options = Object.fromEntries(selects.map((select) => [select.name, askedOf(select)]));
  const question = [whom.asked(), askedModels().map((model) => ({ model, ...options }))];
  whom.loadSamples();
  if (!question[0] || !question[1].length) return null;
  // One person's lists must never stand under another's id.
  if (JSON.stringify(question) !== shownQuestion) showOnly(h("div.card", empty("Loading…")));
  shownQuestion = JSON.stringify(question);
  return previews(...question);
}

function show(answer) {
  if (!answer) {
    shownQuestion = null;
    const advice = "Name a backer or a group to compare the models’ lists, with the reasons for each item.";
    return showOnly(
      h(
        "div.card",
        empty("See what someone would be shown", advice, " Nothing here counts in an experiment."),
      ),
    );
  }
  const { lists, profile, projects, problem } = answer;
  complain(problem);
  byId("answer").hidden = false;
  patch(byId("profile"), profile && describe(profile, projects));
  patch(byId("lists-basis"), basisOf(lists[0]));
  patch(
    holder,
    lists.map((list) => columnOf(list, answer)),
  );
}

const complain = (problem) => patch(form.querySelector(".problem"), problem);

function report(error) {
  complain(error && messageOf(error));
  if (error) showOnly();
}

function ask() {
  const models = [...compared.querySelectorAll(":checked")].map((box) => box.value);
  const typed = whom.typed();
  if (!typed.id && typed.for !== "visitor") return complain("Type an id first.");
  if (!models.length) return complain("Choose at least one model.");
  const options = selects.map((select) => [
    select.name,
    select.value === usualOf(select) ? null : select.value,
  ]);
  const changes = {
    ...typed,
    ...Object.fromEntries(options),
    models: models.length < MODELS.size ? models.join(" ") : null,
  };
  if (!go(changes)) playgroundFeed.refresh();
}

function showFields() {
  const isGroup = ["group", "members"].includes(whom.typed().for);
  for (const field of form.querySelectorAll(".for-groups")) field.hidden = !isGroup;
}

function restore() {
  if (currentPage() !== "playground") return;
  whom.restore();
  for (const select of selects) select.value = askedOf(select);
  for (const box of compared.querySelectorAll("input")) box.checked = askedModels().includes(box.value);
  showFields();
}

/** Pointing at a campaign shows where the other models put it. */
function markTwins(pointed) {
  for (const item of holder.querySelectorAll(".item")) {
    item.classList.toggle("twin", item.dataset.project === pointed?.dataset.project);
  }
}

export const playgroundFeed = new Feed({ load, show, report });

patch(
  compared,
  [...MODELS.keys()].map((model) => h("label", h("input", { type: "checkbox", value: model }), model)),
);
form.addEventListener("change", showFields);
for (const name of ["pointerover", "focusin"])
  holder.addEventListener(name, (event) => markTwins(event.target.closest(".item")));
holder.addEventListener("pointerleave", () => markTwins(null));
onSubmit(form, ask);
onRoute(restore);
restore();
