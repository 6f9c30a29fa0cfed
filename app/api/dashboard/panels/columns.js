// The columns of the campaign table, and the orders that they stand for.

import { h } from "../core/dom.js";
import {
  chance,
  count,
  date,
  duration,
  money,
  secondsUntil,
  tenths,
  thousandths,
  titleOf,
  wholePercent,
} from "../core/format.js";
import { go } from "../core/route.js";
import { chooser, clipped, gauge } from "../core/widgets.js";
import { aboutCampaign, chosenCampaign, stateOf } from "./campaign.js";

export const PHASES = { open: "Open", upcoming: "Upcoming", ended: "Ended" };

const IN_TROUBLE = 0.25; // a chance

function funding({ status }) {
  const funded = status?.funded ?? null;
  return funded === null
    ? wholePercent(null)
    : gauge(funded, wholePercent(funded), funded >= 1 ? "good" : "");
}

function chanceOf({ probability }) {
  return h(probability !== null && probability < IN_TROUBLE ? "span.toned.bad" : "span", chance(probability));
}

// `names` has a name for each direction, and a heading's first press gives the first of them.
// A phone shows the column that the order uses, and those that are marked `always`.
const GOAL = {
  heading: "Goal",
  cell: (row) => clipped(money(row.goal, row.currency)),
  order: "goal",
  names: { descending: "Largest goal", ascending: "Smallest goal" },
};
const COLUMNS = {
  open: [
    {
      heading: "Funded",
      cell: funding,
      always: true,
      order: "funded",
      names: { descending: "Best funded", ascending: "Least funded" },
    },
    {
      heading: "Chance",
      cell: chanceOf,
      order: "probability",
      names: { ascending: "In trouble first", descending: "Likeliest to succeed" },
    },
    {
      heading: "Backers",
      cell: (row) => count(row.status?.backers),
      order: "backers",
      names: { descending: "Most backers", ascending: "Fewest backers" },
    },
    {
      heading: "Momentum",
      cell: (row) => tenths(row.status?.momentum.day),
      isDefault: true,
      order: "momentum",
      names: { descending: "Most momentum", ascending: "Least momentum" },
    },
    {
      heading: "Sigma",
      cell: (row) => thousandths(row.status?.sigma),
      order: "sigma",
      names: { descending: "Highest sigma", ascending: "Lowest sigma" },
    },
    {
      heading: "Ends in",
      cell: (row) => duration(row.deadline && Math.max(secondsUntil(row.deadline), 0)),
      order: "deadline",
      names: { ascending: "Ending soonest", descending: "Ending last" },
    },
  ],
  upcoming: [
    { heading: "Launch", cell: (row) => date(row.launched_at) },
    GOAL,
    {
      heading: "Deadline",
      cell: (row) => date(row.deadline),
      isDefault: true,
      order: "deadline",
      names: { ascending: "Ending soonest", descending: "Ending last" },
    },
  ],
  ended: [
    { heading: "State", cell: stateOf, always: true },
    GOAL,
    {
      heading: "Deadline",
      cell: (row) => date(row.deadline),
      isDefault: true,
      order: "deadline",
      names: { descending: "Latest deadline", ascending: "Earliest deadline" },
    },
  ],
};

/** Each is {order, direction, name}. The first is the default. */
export function ordersOf(phase) {
  const columns = COLUMNS[phase].toSorted((one, other) => !one.isDefault - !other.isDefault);
  return columns.flatMap(({ order, names = {} }) =>
    Object.entries(names).map(([direction, name]) => ({ order, direction, name })),
  );
}

function headingOf({ heading, order, names }, query) {
  if (!order) return heading;
  const direction = Object.keys(names).find((one) => order !== query.order || one !== query.direction);
  const onclick = () => go({ order, direction, page: null });
  return h("button.plain", { type: "button", title: names[direction], onclick }, heading);
}

function nameOf(row) {
  return [chooser(row.id === chosenCampaign(), clipped(titleOf(row))), h("div.hint", aboutCampaign(row))];
}

/** For `table`. */
export function columnsOf(query) {
  const columns = COLUMNS[query.phase].map((column) => {
    const isUsed = column.order === query.order;
    const classes = isUsed || column.always ? ".number" : ".number.wide-only";
    return [headingOf(column, query), column.cell, classes, isUsed ? { "aria-sort": query.direction } : {}];
  });
  return [["Campaign", nameOf, ".fills"], ...columns];
}
