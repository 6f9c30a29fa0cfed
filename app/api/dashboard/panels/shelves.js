// The stored shelves, and which of them is open.

import { get } from "../core/api.js";
import { byId, h, patch } from "../core/dom.js";
import { Feed, reportIn } from "../core/feed.js";
import { plural } from "../core/format.js";
import { go, param } from "../core/route.js";
import { badge, chooser, clipped, empty, table } from "../core/widgets.js";
import { closeEditor, edit, hasEdits, NEW } from "./shelf-editor.js";
import { previewAfresh } from "./shelf-preview.js";

const FILTERS = ["category", "location", "exclude", "ending_within_hours", "min_hours_left"]; // beside `where`

const chosenName = () => param("shelf") ?? (param("new") && NEW);
let shownName = null;

function summaryOf(shelf) {
  const rules = (type) => shelf.rules?.filter((rule) => rule.type === type).length;
  const filters = (shelf.where?.length ?? 0) + FILTERS.filter((name) => name in shelf).length;
  const counts = { item: shelf.limit ?? 10, filter: filters, pin: rules("pin"), boost: rules("boost") };
  const parts = Object.entries(counts).map(([noun, number]) => number && plural(number, noun));
  const model = shelf.model && `from ${shelf.model}`;
  const lifts = [shelf.new_share && "slots for new campaigns", shelf.funding_impact && "funding impact"];
  return [...parts, model, ...lifts].filter(Boolean).join(", ");
}

function load() {
  // The editor must not hold one shelf under another's name.
  byId("shelf").inert = chosenName() !== shownName;
  return get("shelves");
}

function show({ items }) {
  const stored = new Map(items.map(({ name, ...shelf }) => [name, shelf]));
  const name = (shownName = chosenName());
  const isOpen = name === NEW || stored.has(name) || hasEdits(name);
  const columns = [
    [
      "Shelf",
      ({ id }) => h("div.row", chooser(id === name, clipped(id)), hasEdits(id) && badge("warn", "Not saved")),
      ".prose",
    ],
    ["Holds", ({ id }) => summaryOf(stored.get(id)), ".prose"],
  ];
  const rows = [...stored.keys()].map((id) => ({ id }));
  patch(
    byId("shelf-table"),
    name !== null && !isOpen && h("p.reading", "No shelf is named “", h("bdi", name), "”."),
    rows.length
      ? table("Shelves", columns, rows, ({ id }) => go({ shelf: id, new: null }))
      : !isOpen && empty("No shelves yet", "Add one for each place on your pages that shows a list."),
  );
  Object.assign(byId("shelf"), { hidden: !isOpen, inert: false });
  if (!isOpen) closeEditor();
  else if (edit(name, stored, shelvesFeed)) previewAfresh();
}

export const shelvesFeed = new Feed({ load, show, report: reportIn(byId("shelves")), seconds: 5 });

byId("new-shelf").addEventListener("click", () => go({ shelf: null, new: "yes" }));
