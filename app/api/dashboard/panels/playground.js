// Asking for one backer's or group's list from several models.

import { get, lookUp, messageOf, path, post } from "../core/api.js";
import { byId, h, onSubmit, patch } from "../core/dom.js";
import { MODELS } from "../core/models.js";
import { showLists } from "./lists.js";

const [form, audience, compared] = ["question", "audience", "compared"].map(byId);
let turn = 0;

/** An id may have a comma in it, so commas separate ids only when all are on one line. */
function membersIn(text) {
  const ids = text.split(text.includes("\n") ? "\n" : ",");
  return ids.map((id) => id.trim()).filter(Boolean);
}

/** The model is always named: without it, the API would count a backer as served by an experiment. */
function listFrom(model, typed) {
  const options = { model, limit: Number(byId("limit").value), reasons: true };
  if (audience.value === "backers") return get(path`backers/${typed.trim()}/recommendations`, options);
  Object.assign(options, {
    aggregation: byId("aggregation").value,
    exclude_backed: byId("exclude-backed").value,
  });
  if (audience.value === "groups") return get(path`groups/${typed.trim()}/recommendations`, options);
  return post("groups/recommendations", { ...options, members: membersIn(typed) });
}

async function answer(models, typed) {
  const lists = await Promise.all(models.map((model) => listFrom(model, typed)));
  const named = lists.flatMap((list) => list.items).flatMap((item) => [item, ...item.reasons]);
  try {
    const ids = named.flatMap((part) => [part.project_id, ...(part.typical_project_ids ?? [])]);
    return { lists, projects: await lookUp(ids.filter(Boolean)) };
  } catch (error) {
    // Lists come from memory and titles from SQL, so an outage takes only the titles.
    return { lists, problem: `Titles are missing. ${messageOf(error)}` };
  }
}

async function ask() {
  const mine = ++turn;
  const typed = byId(`${audience.value}-id`).value;
  const models = [...compared.querySelectorAll(":checked")].map((box) => box.value);
  const whom = { backers: `backer ${typed}`, groups: `group ${typed}`, members: "the typed members" }[
    audience.value
  ];
  const lacking = (!typed.trim() && "Type an id first.") || (!models.length && "Choose at least one model.");
  const outcome = lacking
    ? { problem: lacking }
    : await answer(models, typed).catch((error) => ({ problem: messageOf(error) }));
  if (mine !== turn) return;
  patch(form.querySelector(".problem"), outcome.problem);
  showLists(whom, outcome.lists ?? [], outcome.projects ?? new Map());
}

function showFields() {
  for (const field of form.querySelectorAll("[data-for]"))
    field.hidden = !field.dataset.for.split(" ").includes(audience.value);
}

patch(
  compared,
  [...MODELS.keys()].map((model) =>
    h("label", h("input", { type: "checkbox", value: model, checked: "" }), model),
  ),
);
audience.addEventListener("change", showFields);
showFields();
onSubmit(form, ask);
