// Form fields that edit one property of an object. A property that nobody edits keeps its exact value.

import { h, patch } from "./dom.js";

/** Each kind gives a control, how to show a value in it, and how to read one. Undefined is no value. */
export const NUMBER = {
  control: () => h("input", { type: "number", step: "any" }),
  show: String,
  read: (text) => (text ? Number(text) : undefined),
};

export const TEXT = {
  control: () => h("input", { autocapitalize: "off", spellcheck: false }),
  show: String,
  read: (text) => text.trim() || undefined,
};

export const LINES = {
  control: () => h("textarea", { rows: 1, autocapitalize: "off", spellcheck: false }),
  show: (values) => values.join("\n"),
  read(text) {
    const lines = text.split("\n").map((line) => line.trim());
    return lines.some(Boolean) ? lines.filter(Boolean) : undefined;
  },
};

/** Shown in the browser's time zone. */
export const TIME = {
  control: () => h("input", { type: "datetime-local", step: "any" }),
  show: (time) =>
    new Date(Date.parse(time) - new Date(time).getTimezoneOffset() * 60_000).toISOString().slice(0, 19),
  read: (text) => (text ? (new Date(text).toJSON() ?? text) : undefined),
};

/** Takes [value, name] pairs. */
export const choice = (unset, options) => ({
  control: () =>
    h(
      "select",
      h("option", { value: "" }, unset),
      options.map(([value, name]) => h("option", { value }, name)),
    ),
  show: String,
  read: (text) => options.find(([value]) => String(value) === text)?.[0],
});

/** `prefix` and `name` make the path by which the API names the property in an error. */
export function field(target, prefix, { name, label, kind, hint, placeholder = "" }) {
  const control = kind.control();
  const id = `field-${prefix}${name}`;
  Object.assign(control, { id, placeholder, value: name in target ? kind.show(target[name]) : "" });
  control.setAttribute("aria-describedby", `${id}-notes`);
  control.addEventListener("input", () => {
    const value = kind.read(control.value);
    if (value === undefined) delete target[name];
    else target[name] = value;
  });
  const notes = h("div", { id: `${id}-notes` }, hint && h("p.hint", hint), h("p.problem"));
  return h("div.field", { "data-path": prefix + name }, h("label", { for: id }, label), control, notes);
}

/** Puts each cause of an API error under the field that it names. Gives the causes that name none. */
export function markFields(form, causes) {
  const holders = [...form.querySelectorAll("[data-path]")];
  const placed = new Map(holders.map((holder) => [holder, []]));
  const others = causes.filter((cause) => {
    const holder = holders.findLast(({ dataset: { path } }) =>
      [".", ":"].some((next) => cause.startsWith(path + next)),
    );
    placed.get(holder)?.push(cause.slice(cause.indexOf(": ") + 2));
    return !holder;
  });
  for (const [holder, found] of placed) {
    patch(
      holder.querySelector(":scope > .problem, :scope > div > .problem"),
      found.length > 0 && found.join("; "),
    );
    holder.querySelector(":scope > [aria-describedby]")?.setAttribute("aria-invalid", found.length > 0);
  }
  return others;
}
