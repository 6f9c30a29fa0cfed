// The list that the shelf in the editor would give, which follows every edit.

import { messageOf } from "../core/api.js";
import { byId, h, onSubmit, patch } from "../core/dom.js";
import { Feed } from "../core/feed.js";
import { currentPage, go, onRoute } from "../core/route.js";
import { campaignLink, empty } from "../core/widgets.js";
import { itemsOf, previews } from "./lists.js";
import { describe } from "./profile.js";
import { editedShelf, showErrors } from "./shelf-editor.js";
import { Whom } from "./whom.js";

const TYPING_MILLISECONDS = 300;
const UNPLACED = {
  unknown: "no campaign has this id",
  not_live: "it is not live",
  not_launched: "it has not launched",
  past_deadline: "its deadline has passed",
  filtered: "a filter rejects it",
  already_backed: "they have backed it",
  own_project: "it is their own",
  dismissed: "they dismissed it",
  excluded_for_group: "the group or its members have backed it, or it is their own",
  not_in_effect: "the pin has not started, or has ended",
  no_place: "its position is past the end of the list",
};

const [form, holder] = ["preview-for", "preview"].map(byId);
const whom = new Whom(form, "Preview for", "visitor");
let shownFor = null;
let typing;

async function load() {
  const [asked, shelf] = [whom.asked(), editedShelf()];
  // One person's list must never stand under another's id.
  if (JSON.stringify(asked) !== shownFor) patch(holder, empty("Loading…"));
  shownFor = JSON.stringify(asked);
  holder.ariaBusy = true;
  return asked && shelf && previews(asked, [shelf]);
}

const pinOf = ({ project_id: id, reason, filter }, projects) =>
  h(
    "p.reading",
    campaignLink(id, projects),
    ` is not pinned: ${UNPLACED[reason]}`,
    filter && [" (", h("bdi", filter), ")"],
    ".",
  );

function show(answer) {
  if (!answer) return patch(holder, empty("Type an id", "The preview is for one backer, group or visitor."));
  const {
    lists: [list],
    profile,
    projects,
    problem,
  } = answer;
  patch(
    holder,
    h("p.problem", problem),
    profile && h("div.profile.stack", describe(profile, projects)),
    list.unplaced_pins.map((pin) => pinOf(pin, projects)),
    itemsOf(list, answer),
  );
}

function report(error) {
  const isOfShelf =
    error?.status === 422 && error.causes.some((cause) => /^(shelf|where|rules)\b/.test(cause));
  holder.ariaBusy = false;
  showErrors(isOfShelf ? error : null);
  if (error)
    patch(
      holder,
      empty("No preview", isOfShelf ? "The shelf has a mistake, which the editor marks." : messageOf(error)),
    );
}

function restore() {
  if (currentPage() === "shelves") whom.restore();
}

export const previewFeed = new Feed({ load, show, report });

/** For when the editor has another shelf. */
export function previewAfresh() {
  shownFor = null;
  whom.loadSamples();
  previewFeed.refresh();
}

onSubmit(form, () => go(whom.typed()) || previewFeed.refresh());
byId("shelf-fields").addEventListener("input", () => {
  clearTimeout(typing);
  holder.ariaBusy = true;
  typing = setTimeout(() => previewFeed.refresh(), TYPING_MILLISECONDS);
});
onRoute(restore);
restore();
