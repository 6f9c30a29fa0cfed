// Small pieces that several panels use.

import { h } from "./dom.js";
import { ago, dateTime } from "./format.js";

export const badge = (tone, text) => h(`span.badge.${tone}`, text);

export const empty = (headline, ...advice) => h("p.empty", h("strong", headline), advice);

export const clipped = (text) => h("span.clipped", { title: text }, text);

export const when = (time) => h("time", { datetime: time, title: dateTime(time) }, ago(time));

export function gauge(share, text, tone = "") {
  return h(
    "div.gauge",
    h("progress", { value: Math.min(share, 1), class: tone, "aria-hidden": true }),
    h("span", text),
  );
}

/** Not `disabled`, which would drop the focus from a button that has just been pressed. */
export function button(text, onclick, { enabled = true, ...attributes } = {}) {
  return h(
    "button",
    { type: "button", "aria-disabled": !enabled, onclick: enabled ? onclick : null, ...attributes },
    text,
  );
}

/** What the keyboard presses to choose a row. The click goes up to the row, as a pointer's does. */
export const chooser = (chosen, ...content) =>
  h("button.plain", { type: "button", "aria-pressed": chosen }, content);

/** A column is [heading, a row's cell, classes such as ".number"]. Rows with an `id` keep their elements. */
export function table(label, columns, rows, choose) {
  const line = (row) =>
    h(
      "tr",
      { key: row.id, onclick: choose && (() => choose(row)) },
      columns.map(([, cell, classes = ""]) => h(`td${classes}`, cell(row))),
    );
  const headings = columns.map(([heading, , classes = ""]) => h(`th${classes}`, { scope: "col" }, heading));
  return h(
    "div.scrolls",
    h("table", { "aria-label": label }, h("thead", h("tr", headings)), h("tbody", rows.map(line))),
  );
}
