// Asking for lists that nothing counts, and showing their items with titles and reasons.

import { ask, lookUp, messageOf } from "../core/api.js";
import { h } from "../core/dom.js";
import { score, wholePercent } from "../core/format.js";
import { FALLBACK } from "../core/models.js";
import { badge, campaignLink, clipped, empty, separated } from "../core/widgets.js";
import { profileOf } from "./profile.js";

const MOST_LOOKED_UP = 1_000; // at once
const REASONS = {
  category: "Its category suits them",
  place: "Its place suits them",
  text: "Its story suits them",
  momentum: "It has recent backers",
  popular: "Others have backed it",
  funding: "It is on its way to its goal",
  ending: "It ends within a week",
  attention: "Others are looking at it",
  viewed: "They viewed it",
  followed: "They follow it",
  checkout: "They began to pay",
  like_viewed: "Like what they viewed",
  new: "It is new",
  group_taste: "The group’s taste",
};
const SOURCES = {
  trending: ["warn", "Filled in from trending"],
  pinned: ["good", "Pinned"],
  boosted: ["good", "Boosted"],
  new: ["good", "Slot for a new campaign"],
};

async function titlesFor(lists, profile) {
  const named = lists.flatMap((list) => [...list.items, ...list.unplaced_pins]);
  const parts = named.flatMap((item) => [item, ...(item.reasons ?? [])]);
  const ids = parts.flatMap((part) => [part.project_id, ...(part.typical_project_ids ?? [])]);
  const left = [...new Set([...ids.filter(Boolean), ...profile.projectIds])];
  const projects = new Map();
  while (left.length)
    for (const entry of await lookUp(left.splice(0, MOST_LOOKED_UP))) projects.set(...entry);
  return projects;
}

/** A list for each shelf, which may be as little as {model}. No experiment or shelf counts a preview. */
export async function previews(whom, shelves) {
  const lists = await Promise.all(
    shelves.map((shelf) => ask("shelves/preview", { ...whom, shelf, reasons: true })),
  );
  try {
    const profile = await profileOf(whom);
    return { whom, lists, profile, projects: await titlesFor(lists, profile) };
  } catch (error) {
    // Lists come from memory and the rest from SQL, so an outage leaves the lists.
    const problem = `Titles are missing, and the id is not checked. ${messageOf(error)}`;
    return { whom, lists, projects: new Map(), problem };
  }
}

function reasonOf(reason, { members }, { whom, projects }) {
  const { kind, weight, project_id: id, members_fit: fit, typical_project_ids: like } = reason;
  const title = (one) => clipped(projects.get(one)?.title ?? one);
  const did = whom.viewed ? "viewed" : "backed"; // a visitor's views stand in for pledges
  let text = REASONS[kind] ?? kind;
  if (kind === "backed") text = [`They ${did} `, title(id)];
  if (kind === "creator") text = `They ${did} a campaign by its creator`;
  if (fit)
    text = [
      `Suits ${fit} of ${members.known} members`,
      like.length > 0 && ", as do ",
      separated(like.map(title)),
    ];
  return h("li", h("span.figure", `${weight < 0 ? "" : "+"}${score(weight)}`), text);
}

const fellBack = ({ model, items }) =>
  model !== FALLBACK &&
  items.some(({ source }) => source === FALLBACK) &&
  items.every(({ source }) => source !== model && source !== "boosted");

function itemOf(item, at, list, answer) {
  const { title, category, status } = answer.projects.get(item.project_id) ?? {};
  const funded = typeof status?.funded === "number" && `${wholePercent(status.funded)} funded`;
  const about = [title && item.project_id, funded, category].filter(Boolean).map(clipped);
  return h(
    "li.item",
    { "data-project": item.project_id },
    h("span.hint", at + 1),
    h(
      "div",
      h("strong", campaignLink(item.project_id, answer.projects)),
      h("p.hint", h("span.figure", `score ${score(item.score)}`), separated(about)),
      item.source !== (fellBack(list) ? FALLBACK : list.model) &&
        badge(...(SOURCES[item.source] ?? ["idle", item.source])),
      h(
        "ul",
        item.reasons.map((reason) => reasonOf(reason, list, answer)),
      ),
    ),
  );
}

/** `answer` is from `previews`, and `list` one of its lists. */
export function itemsOf(list, answer) {
  if (!list.items.length)
    return empty("Nothing to show", "No open campaign is eligible for them and passes the filters.");
  return [
    fellBack(list) &&
      h("p.reading", "The model has nothing personal to offer them, so it falls back on what is trending."),
    h(
      "ol.items",
      list.items.map((item, at) => itemOf(item, at, list, answer)),
    ),
  ];
}
