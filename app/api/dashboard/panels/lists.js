// Lists side by side, with titles and reasons.

import { byId, h, patch } from "../core/dom.js";
import { count, dateTime, plural, score, wholePercent } from "../core/format.js";
import { FALLBACK, MODELS } from "../core/models.js";
import { badge, clipped, empty } from "../core/widgets.js";

const REASONS = {
  category: "Its category suits them",
  creator: "A creator they backed",
  place: "Its place suits them",
  text: "Its story suits them",
  momentum: "It has recent backers",
  popular: "Others have backed it",
  funding: "It is on its way to its goal",
  ending: "It ends within a week",
  attention: "Many are looking at it",
  viewed: "They viewed it",
  followed: "They follow it",
  checkout: "They began to pay",
  like_viewed: "Like what they viewed",
  new: "Newly launched",
  group_taste: "The group’s taste",
};

const holder = byId("lists");

function reasonOf(reason, projects, members) {
  const { kind, weight, project_id: id, members_fit: fit, typical_project_ids: like } = reason;
  const title = (one) => projects.get(one)?.title ?? one;
  let text = kind === "backed" ? `Backed ${title(id)}` : (REASONS[kind] ?? kind);
  if (fit) text = [`Fits ${fit} of ${members.known} members`, ...like.map(title)].join(" · ");
  return h("li", clipped(text), h("span", `${weight < 0 ? "" : "+"}${score(weight)}`));
}

function itemOf(item, at, model, projects, members) {
  const { title, category, status } = projects.get(item.project_id) ?? {};
  const funded = typeof status?.funded === "number" && `${wholePercent(status.funded)} funded`;
  const about = [title && item.project_id, funded, category].filter(Boolean).join(" · ");
  return h(
    "li.item",
    { "data-project": item.project_id },
    h("span.hint", at + 1),
    h(
      "div",
      h("strong", clipped(title ?? item.project_id)),
      h("p.hint", clipped(about), h("span", `score ${score(item.score)}`)),
      item.source !== model && badge("warn", `From ${item.source}`),
      h(
        "ul",
        item.reasons.map((reason) => reasonOf(reason, projects, members)),
      ),
    ),
  );
}

function columnOf({ model, items, members }, projects) {
  const fellBack = model !== FALLBACK && items.length > 0 && items.every((item) => item.source === FALLBACK);
  return h(
    "article.card",
    { "aria-label": model },
    h(
      "header",
      h("h2", model),
      h("p.hint", MODELS.get(model)),
      members && h("p.hint", `${count(members.known)} of ${plural(members.total, "member")} with a history`),
    ),
    fellBack && h("p.reading", "This model has nothing personal to offer them, so the fallback answered."),
    items.length
      ? h(
          "ol",
          items.map((item, at) => itemOf(item, at, model, projects, members)),
        )
      : empty("Nothing to show", "No open campaign is eligible for them."),
  );
}

function captionOf(whom, { snapshot, status_as_of: asOf }) {
  const basis = snapshot ? `from snapshot ${snapshot}` : "with no snapshot yet";
  return `Lists for ${whom}, ${basis}${asOf ? `; status as of ${dateTime(asOf)}` : ""}. Scores compare only within one list.`;
}

export function showLists(whom, lists, projects) {
  patch(byId("lists-for"), lists.length > 0 && captionOf(whom, lists[0]));
  patch(
    holder,
    lists.map((list) => columnOf(list, projects)),
  );
}

/** Pointing at a campaign shows where the other models put it. */
function markTwins(pointed) {
  for (const item of holder.querySelectorAll(".item")) {
    item.classList.toggle("twin", item.dataset.project === pointed?.dataset.project);
  }
}

holder.addEventListener("pointerover", (event) => markTwins(event.target.closest(".item")));
holder.addEventListener("pointerleave", () => markTwins(null));
