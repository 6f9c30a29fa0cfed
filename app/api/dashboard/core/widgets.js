// Small pieces that several panels use.

import { h } from "./dom.js";
import { ago, dateTime } from "./format.js";
import { may } from "./key.js";
import { linkTo } from "./route.js";

const LONG_TEXT = 200; // characters

export const badge = (tone, text) => h(`span.badge.${tone}`, text);

export const empty = (headline, ...advice) => h("p.empty", h("strong", headline), advice);

/** Someone's text, in its own direction. It wraps; a very long one shows its start until it has the focus. */
export const clipped = (text) =>
  text.length > LONG_TEXT ? h("bdi.clipped.long", { tabindex: 0 }, text) : h("bdi.clipped", text);

export const separated = (parts) => parts.map((part, at) => [at > 0 && " · ", part]);

/** `projects` is from `lookUp`. */
export const campaignLink = (id, projects) =>
  h("a", { href: linkTo({ campaign: id }, "overview") }, clipped(projects.get(id)?.title ?? id));

/** Takes texts by their names. */
export const facts = (values) =>
  h(
    "dl.facts",
    Object.entries(values).map(([name, value]) => h("div", h("dt.hint", name), h("dd", clipped(value)))),
  );

export const when = (time) => h("time", { datetime: time, title: dateTime(time) }, ago(time));

export function gauge(share, text, tone = "") {
  return h(
    "div.gauge",
    h("progress", { value: Math.min(share, 1), class: tone, "aria-hidden": true }),
    h("span", text),
  );
}

/** `admin` marks a button that only an admin key can press. Show `adminNote` near it. */
export function button(text, onclick, { enabled = true, admin = false, ...attributes } = {}) {
  const live = enabled && (!admin || may("admin"));
  // Not `disabled`, which would drop the focus from a button that has just been pressed.
  const state = { "aria-disabled": !live, onclick: live ? onclick : null };
  return h("button", { type: "button", ...state, ...attributes }, text);
}

/** Why controls are disabled, as in adminNote("refit or roll back"). An admin key sees nothing. */
export const adminNote = (toDo) =>
  !may("admin") && h("p.hint.locked", `Sign in with an admin key to ${toDo}.`);

/** What the keyboard presses to choose a row. The click goes up to the row, as a pointer's does. */
export const chooser = (chosen, ...content) =>
  h("button.plain", { type: "button", "aria-pressed": chosen }, content);

/**
 * A column is [heading, a row's cell, classes such as ".number", the heading's attributes].
 * Rows with an `id` keep their elements.
 */
export function table(label, columns, rows, choose) {
  const line = (row) =>
    h(
      "tr",
      { key: row.id, onclick: choose && (() => choose(row)) },
      columns.map(([, cell, classes = ""]) => h(`td${classes}`, cell(row))),
    );
  const headings = columns.map(([heading, , classes = "", more]) =>
    h(`th${classes}`, { scope: "col", ...more }, heading),
  );
  return h(
    "div.scrolls",
    h("table", { "aria-label": label }, h("thead", h("tr", headings)), h("tbody", rows.map(line))),
  );
}
