// The fields of a shelf: each of its options, and its rules.

import { h } from "../core/dom.js";
import { choice, field, LINES, NUMBER, TEXT, TIME } from "../core/fields.js";
import { MODELS } from "../core/models.js";
import { button } from "../core/widgets.js";

const FLAG = choice("Only if a request asks", [
  [true, "Yes"],
  [false, "No"],
]);
const WHERE = { name: "where", label: "Conditions", kind: LINES, placeholder: "funded>=0.8" };

const SECTIONS = {
  "The list": [
    {
      name: "model",
      label: "Model",
      kind: choice(
        "The default, or an experiment’s",
        [...MODELS.keys()].map((model) => [model, model]),
      ),
    },
    { name: "limit", label: "Items", kind: NUMBER, placeholder: "10" },
    { name: "max_per_creator", label: "Most from one creator", kind: NUMBER, placeholder: "Any number" },
    { name: "max_per_category", label: "Most from one category", kind: NUMBER, placeholder: "Any number" },
    {
      name: "new_share",
      label: "Share for new campaigns",
      kind: NUMBER,
      placeholder: "0",
      hint: "From 0 to 1. It is kept for those launched in the last 72 hours.",
    },
    {
      name: "funding_impact",
      label: "Funding impact",
      kind: NUMBER,
      placeholder: "0",
      hint: "From 0 to 1. It favours campaigns that one more pledge could decide.",
    },
    { name: "reasons", label: "Send reasons", kind: FLAG },
    { name: "details", label: "Send titles and status", kind: FLAG },
  ],
  "Filters, with one value on each line": [
    {
      ...WHERE,
      hint: "All must hold. Each is an attribute or a name such as goal, an operator and a value.",
    },
    { name: "exclude", label: "Ids to leave out", kind: LINES },
    { name: "category", label: "Only these categories", kind: LINES },
    { name: "location", label: "Only these places", kind: LINES },
    { name: "min_hours_left", label: "Least hours left", kind: NUMBER },
    { name: "ending_within_hours", label: "Most hours left", kind: NUMBER },
  ],
  "For groups": [
    {
      name: "aggregation",
      label: "Combine tastes by",
      kind: choice("Not set: product", [
        ["product", "Product"],
        ["average", "Average"],
        ["least_misery", "Least misery"],
      ]),
    },
    {
      name: "exclude_backed",
      label: "Leave out what",
      kind: choice("Not set: every member", [
        ["all", "Every member backed"],
        ["any", "Any member backed"],
      ]),
    },
  ],
};
const TIMES = [
  { name: "starts_at", label: "From (your time)", kind: TIME },
  { name: "ends_at", label: "Until (your time)", kind: TIME },
];
const RULES = {
  pin: {
    title: "Pin",
    start: {},
    fields: [
      { name: "project_id", label: "Campaign id", kind: TEXT },
      { name: "position", label: "Position", kind: NUMBER, placeholder: "1" },
      ...TIMES,
    ],
  },
  boost: {
    title: "Boost",
    start: { factor: 2 },
    fields: [
      WHERE,
      { name: "project_ids", label: "Campaign ids", kind: LINES },
      ...TIMES,
      {
        name: "factor",
        label: "Factor",
        kind: NUMBER,
        hint: "It multiplies their odds. Below 1, it lowers them.",
      },
    ],
  },
};

function ruleOf(rule, at, rules, changeRules) {
  const { title = rule.type, fields = [] } = RULES[rule.type] ?? {};
  const path = `rules.${at}.${rule.type}`;
  const name = `${title} ${at + 1}`;
  const raised = () => rules.toSpliced(at - 1, 2, rule, rules[at - 1]);
  return h(
    "fieldset.rule",
    { "data-path": path, "aria-label": name },
    h(
      "header",
      h("h3", name),
      h(
        "div.row",
        at > 0 && button("Move up", () => changeRules(raised(), at - 1)),
        button("Remove", () => changeRules(rules.toSpliced(at, 1))),
      ),
    ),
    h("p.problem"),
    h(
      "div.grid",
      fields.map((one) => field(rule, `${path}.`, one)),
    ),
  );
}

/** Fills `holder` with fields that edit `shelf`. Every change reaches `holder` as an `input` event. */
export function showFields(holder, shelf) {
  const rules = shelf.rules ?? [];
  function changeRules(changed, focused) {
    if (changed.length) shelf.rules = changed;
    else delete shelf.rules;
    showFields(holder, shelf);
    const near = holder.querySelectorAll(".rule")[focused]?.querySelector("input, textarea");
    (near ?? holder.querySelector(".adding button")).focus();
    holder.dispatchEvent(new Event("input", { bubbles: true }));
  }
  const adding = Object.entries(RULES).map(([type, { start }]) =>
    button(`Add a ${type}`, () => changeRules([...rules, { type, ...start }], rules.length)),
  );
  const sections = Object.entries(SECTIONS).map(([legend, fields]) =>
    h(
      "fieldset",
      h("legend", legend),
      h(
        "div.grid",
        fields.map((one) => field(shelf, "", one)),
      ),
    ),
  );
  holder.replaceChildren(
    ...sections,
    h(
      "fieldset.stack",
      h("legend", "Rules"),
      h(
        "p.hint",
        "A pin places one campaign, and an earlier pin wins its position. A boost lifts all that match. Neither overrules a filter.",
      ),
      rules.map((rule, at) => ruleOf(rule, at, rules, changeRules)),
      h("div.row.adding", adding),
    ),
  );
}
