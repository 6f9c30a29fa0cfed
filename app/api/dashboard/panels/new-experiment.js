// The form that starts an experiment.

import { act } from "../core/actions.js";
import { post } from "../core/api.js";
import { byId, h, onSubmit, patch } from "../core/dom.js";
import { may } from "../core/key.js";
import { MODELS } from "../core/models.js";
import { go } from "../core/route.js";
import { adminNote } from "../core/widgets.js";
import { CONTROL, shareOf } from "./experiment-results.js";

const FIRST_ARMS = [CONTROL[0], "default"];
const [UNCHANGED, VARIANT] = ["unchanged", "variant"];
const CONTROL_DUTY =
  "For those in control, your site must show its own ranking whenever a list’s arm is “control”. Otherwise they see the trending list.";

const form = byId("new-experiment");
const [tested, variant] = [byId("tested-shelf"), byId("variant-shelf")];
let shelfNames = [];

function weightField([name, about]) {
  const value = Number(name === VARIANT || FIRST_ARMS.includes(name));
  const field = h("input", { type: "number", name, value, min: 0, max: 1e6, step: "any" });
  return h("label", { key: name }, h("span", name, h("span.hint", about)), field);
}

function showChoices() {
  const options = (none, names) => [
    h("option", { key: "", value: "" }, none),
    names.map((name) => h("option", { key: name, value: name }, `The shelf ${name}`)),
  ];
  patch(tested, options("All lists", shelfNames));
  const others = tested.value ? shelfNames.filter((name) => name !== tested.value) : [];
  patch(variant, options("No other shelf", others));
  variant.parentElement.hidden = !others.length;
  const arms = [
    CONTROL,
    tested.value && [UNCHANGED, `The shelf ${tested.value} as it is`],
    variant.value && [VARIANT, `The shelf ${variant.value} in its place`],
    ...MODELS,
  ];
  patch(byId("arms"), arms.filter(Boolean).map(weightField));
}

export function showForm(shelves, anyRunning) {
  shelfNames = shelves.map((shelf) => shelf.name);
  showChoices();
  form.querySelector("fieldset").disabled = anyRunning || !may("admin");
  patch(
    byId("experiment-barred"),
    adminNote("start an experiment") ||
      (anyRunning && h("p.hint.locked", "One experiment runs at a time. Stop the running one first.")),
  );
}

function start(feed) {
  const arms = [...byId("arms").querySelectorAll("input")]
    .map((field) => ({ name: field.name, weight: field.valueAsNumber }))
    .filter((arm) => arm.weight > 0);
  patch(form.querySelector(".problem"), arms.length < 2 && "Give at least two arms a weight above 0.");
  if (arms.length < 2) return;
  const body = {
    name: byId("experiment-name").value,
    unit: byId("experiment-unit").value,
    shelves: tested.value ? [tested.value] : [],
    arms: Object.fromEntries(
      arms.map(({ name, weight }) => [name, { weight, ...(name === VARIANT && { shelf: variant.value }) }]),
    ),
  };
  const split = arms.map((arm) => `${shareOf(arm, arms)} to ${arm.name}`).join(", ");
  act({
    confirm: {
      question: "Start this experiment?",
      effect: `From now on, ${body.unit}s are split: ${split}. ${CONTROL[0] in body.arms ? CONTROL_DUTY : ""}`,
      verb: "Start",
    },
    async send() {
      const { id } = await post("experiments", body);
      form.reset();
      go({ experiment: id });
    },
    done: "The experiment is running.",
    feed,
  });
}

export function offerExperiment(feed) {
  for (const select of [tested, variant]) select.addEventListener("change", showChoices);
  onSubmit(form, () => start(feed));
}
