// One experiment's results in words: what it compares, the verdict, how sure that is, and the money.

import { intervalChart } from "../core/charts.js";
import { byId, h, patch } from "../core/dom.js";
import { count, dateTime, duration, epoch, percent, plural } from "../core/format.js";
import { MODELS } from "../core/models.js";
import { table } from "../core/widgets.js";

export const CONTROL = ["control", "Your own ranking"];

const DAY = 86_400;
const SURE =
  "95% sure, however often you have looked: if the arms were alike, fewer than 1 experiment in 20 would ever show a difference.";
const UNSURE = "Not sure enough to choose. A difference counts only once its 95% range leaves out zero.";
// Each has [tone, headline, how sure it is].
const VERDICTS = {
  winner: ["good", "wins", SURE],
  mixed: ["warn", "Mixed result", SURE],
  no_difference: ["idle", "No clear gain", "95% sure, however often you have looked."],
  wait: ["idle", "Too early to tell", UNSURE],
  inconclusive: ["idle", "Inconclusive", UNSURE],
  sample_ratio_mismatch: [
    "bad",
    "Uneven split",
    "Not at all, so no changes are shown. Fix the cause and start again.",
  ],
};

const drawChanges = intervalChart(byId("intervals").querySelector("canvas"), "Change from the baseline");
const numbers = (options) => new Intl.NumberFormat("en", options).format;
const signed = { signDisplay: "exceptZero" };
const signedPercent = numbers({
  ...signed,
  style: "percent",
  minimumFractionDigits: 1,
  maximumFractionDigits: 1,
});
const signedNumber = numbers({ ...signed, maximumSignificantDigits: 3 });
const exact = numbers({
  minimumFractionDigits: 2,
  maximumFractionDigits: 8,
  trailingZeroDisplay: "stripIfInteger",
});
const rounded = numbers({
  maximumSignificantDigits: 3,
  maximumFractionDigits: 2,
  roundingPriority: "morePrecision",
});

export const shareOf = (arm, arms) =>
  percent(arm.weight / arms.reduce((sum, other) => sum + other.weight, 0));

export const lengthOf = ({ started_at: started, stopped_at: stopped }) =>
  duration(epoch(stopped) - epoch(started));

/** Gives [tone, headline]. */
export function outcomeOf({ verdict: { code, winner } }) {
  const [tone, headline] = VERDICTS[code];
  return [tone, winner ? `${winner} ${headline}` : headline];
}

function aboutArm({ model, shelf }) {
  if (model === CONTROL[0]) return CONTROL[1];
  if (shelf) return `The shelf ${shelf}${model ? `, with the model ${model}` : ""}`;
  return model ? MODELS.get(model) : "The lists as they are";
}

function comparison({ unit, shelves, baseline, arms }) {
  const where = shelves.length
    ? `on the ${shelves.length > 1 ? "shelves" : "shelf"} ${shelves.join(", ")}`
    : "";
  return [
    `${unit === "group" ? "Groups" : "Backers"} are split at random between these arms${where && `, ${where}`}.`,
    h(
      "ul",
      arms.map((arm) =>
        h(
          "li",
          h("strong", arm.name),
          ` (${shareOf(arm, arms)}): ${aboutArm(arm)}.`,
          arm.name === baseline && " This is the baseline, with which the others are compared.",
        ),
      ),
    ),
  ];
}

function timeLeft(experiment) {
  const { code, days_left: days } = experiment.verdict;
  if (experiment.stopped_at) return `It has stopped, after ${lengthOf(experiment)}.`;
  if (code !== "wait") return "No longer. You can stop it now.";
  if (days === null)
    return "Too few have pledged to say. A 10% gain usually needs about 3,500 who pledged in each arm.";
  if (days > 365) return "Over a year at this pace. Only a large difference will show sooner.";
  const end = new Date((epoch(experiment.as_of) + days * DAY) * 1000);
  return `About ${plural(days, "day")} at this pace, until ${end.toLocaleDateString("en-GB", { dateStyle: "medium" })}.`;
}

/** Relative, unless the baseline's value may still be 0. */
function changeOf(difference, absolute) {
  if (!difference) return "–";
  const { estimate, interval, lift, lift_interval: range } = difference;
  const [value, [low, high], format] = range ? [lift, range, signedPercent] : [estimate, interval, absolute];
  const tone = low > 0 ? "good" : high < 0 ? "bad" : "idle";
  return [h(`strong.change.${tone}`, format(value)), h("span.hint", `${format(low)} to ${format(high)}`)];
}

function tablesOf({ unit, baseline, arms, sample_ratio: { mismatch } }) {
  const name = ["Arm", (arm) => arm.name, ".wraps"];
  function change(differenceOf, absolute) {
    const cell = (arm) =>
      arm.name === baseline ? h("span.hint", "Baseline") : changeOf(differenceOf(arm), absolute);
    return mismatch ? [] : [["Change, 95% range", cell, ".number.wraps"]];
  }
  const pledged = [
    name,
    ["Served", (arm) => count(arm.backers), ".number"],
    [
      "Pledged",
      (arm) => [h("strong", percent(arm.rate)), h("span.hint", plural(arm.converted, unit))],
      ".number",
    ],
    ["Pledges", (arm) => count(arm.pledges), ".number.wide-only"],
    ...change(
      (arm) => arm.difference,
      (share) => `${signedNumber(share * 100)} points`,
    ),
  ];
  function moneyTable({ currency, cap }, at) {
    const title = `Money raised${currency ? ` in ${currency}` : ""}`;
    const each = (arm) => (arm.money[at].per_backer === null ? "–" : rounded(arm.money[at].per_backer));
    const columns = [
      name,
      ["Total", (arm) => h("strong", exact(arm.money[at].total)), ".number"],
      [`Per ${unit}`, each, ".number"],
      ...change(
        (arm) => arm.money[at].difference,
        (amount) => `${signedNumber(amount)} ${currency ?? ""}`,
      ),
    ];
    const method = `The change is per ${unit} served. Nobody counts in it for more than ${rounded(cap)}, so that one huge pledge cannot decide it.`;
    return [h("h3", title), table(title, columns, arms), !mismatch && h("p.hint", method)];
  }
  return [
    h("h3", "Share who pledged"),
    table("Share who pledged", pledged, arms),
    arms[0].money.length ? arms[0].money.map(moneyTable) : h("p.hint", "No money has been pledged yet."),
  ];
}

function rangesOf({ arms, sample_ratio: { mismatch } }) {
  const measures = arms.flatMap(({ name, difference, money: [main] }) => [
    [[name, "share who pledged"], difference],
    [[name, main?.currency ? `money in ${main.currency}` : "money"], main?.difference],
  ]);
  return measures
    .filter(([, difference]) => !mismatch && difference?.lift_interval)
    .map(([label, { lift, lift_interval: interval }]) => ({ label, estimate: lift, interval }));
}

function wordsOf(experiment) {
  const { verdict, arms, as_of: counted } = experiment;
  const [tone, headline] = outcomeOf(experiment);
  const answers = [
    ["What is compared", comparison(experiment)],
    ["How sure it is", VERDICTS[verdict.code][2]],
    ["How much longer", timeLeft(experiment)],
  ];
  const untimed = arms.some((arm) => arm.untimed_backers);
  return [
    h(`div.note.verdict.${tone}`, h("strong", headline), h("p", verdict.message)),
    h(
      "dl.answers",
      answers.map(([question, answer]) => [h("dt", question), h("dd", answer)]),
    ),
    tablesOf(experiment),
    h(
      "p.hint",
      `Counted at ${dateTime(counted)}, from every pledge made after someone’s first list, whatever led to it.`,
      untimed && " For those whom version 0.1.0 served, only pledges with a list id of their arm count.",
    ),
  ];
}

export function showResults(experiment) {
  const ranges = experiment ? rangesOf(experiment) : [];
  patch(byId("experiment-results"), experiment && wordsOf(experiment));
  byId("intervals").hidden = !ranges.length;
  byId("intervals").style.height = `${70 + 40 * ranges.length}px`;
  drawChanges(ranges);
}
