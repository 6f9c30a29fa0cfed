// A campaign's forecast in words.

import { h } from "../core/dom.js";
import { chance, count, money, plural, roughly, wholePercent } from "../core/format.js";

function whyNone({ goal, deadline }) {
  if (!(Number(goal) > 0)) return "It has no goal, so there is no forecast.";
  return deadline ? "It has no forecast yet." : "It has no deadline, so there is no forecast.";
}

export function inWords(campaign, status, forecast) {
  if (!forecast?.pledged) return h("p.reading", whyNone(campaign));
  const { probability, pledged, needed, needed_per_day: daily, similar, learned_from: ended } = forecast;
  const sum = (value) => h("bdi", money(value, campaign.currency ?? status.currency));
  // Rounding must not take a sum below what is already pledged.
  const [low, median, high] = [pledged.low, pledged.median, pledged.high].map((one) =>
    sum(Math.max(roughly(one), Math.min(one, status.pledged))),
  );
  const isShort = Number(needed) > 0;
  return h(
    "div.reading",
    h(
      "strong",
      isShort ? `Its chance of reaching the goal is ${chance(probability)}.` : "It has reached its goal.",
    ),
    h("p", "It should end near ", median, ", with an 80% chance of ending between ", low, " and ", high, "."),
    isShort &&
      h(
        "p",
        "It needs ",
        sum(needed),
        " more",
        daily !== needed && [", or about ", sum(roughly(daily)), " a day"],
        ".",
      ),
    h(
      "p.hint",
      campaign.status &&
        similar &&
        `At this stage it is ahead of ${wholePercent(similar.ahead_of)} of the ${count(similar.campaigns)} most similar ended campaigns. `,
      ended
        ? `The forecast learned from ${plural(ended, "ended campaign")}.`
        : "The forecast is a rule of thumb until a refit has 20 ended campaigns to learn from.",
    ),
  );
}
