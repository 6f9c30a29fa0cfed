// What a stored shelf's lists led to.

import { get, path } from "../core/api.js";
import { lineChart } from "../core/charts.js";
import { byId, h, patch } from "../core/dom.js";
import { Feed, reportIn } from "../core/feed.js";
import { count, date, epoch, money, percent } from "../core/format.js";
import { go, param } from "../core/route.js";
import { clipped, empty, facts, table } from "../core/widgets.js";

const USUAL_DAYS = "30";

const [panel, period] = ["shelf-results", "period"].map(byId);
const draw = lineChart(
  byId("shelf-chart"),
  [
    { label: "Lists", tone: "muted" },
    { label: "Clicks", tone: "second" },
    { label: "Pledges", tone: "accent" },
  ],
  { fromZero: true, daily: true },
);
let shownName = null;

const sums = (row) =>
  row.money.map(({ total, currency }) => money(total, currency)).join(", ") || money(null);
const midnightOf = (row) => `${row.day}T00:00`; // local, so that it is labelled with its own date
const COLUMNS = [
  ["Day (UTC)", (row) => date(midnightOf(row))],
  ["Lists", (row) => count(row.lists), ".number"],
  ["Impressions", (row) => count(row.impressions), ".number.wide-only"],
  ["Clicks", (row) => count(row.clicks), ".number"],
  ["Pledges", (row) => count(row.pledges), ".number"],
  ["Money", (row) => clipped(sums(row)), ".number.wide-only"],
];

async function load() {
  const name = param("shelf");
  period.value = [...period.options].some(({ value }) => value === param("days"))
    ? param("days")
    : USUAL_DAYS;
  if (name !== shownName) panel.hidden = true;
  if (name === null) return null;
  return get(path`shelves/${name}/figures`, { days: period.value }).catch((error) => {
    if (error.status === 404 || error.status === 422) return null; // the list of shelves says so
    panel.hidden = name !== shownName;
    throw error;
  });
}

function show(figures) {
  shownName = figures?.shelf ?? null;
  panel.hidden = !figures;
  if (!figures) return;
  const { shelf, total, days } = figures;
  const active = days.filter((day) => day.lists || day.impressions || day.clicks || day.pledges);
  const rate = (part, whole) => percent(whole ? part / whole : null);
  patch(
    byId("shelf-totals"),
    active.length
      ? facts({
          Lists: count(total.lists),
          Impressions: count(total.impressions),
          Clicks: count(total.clicks),
          "Clicks per impression": rate(total.clicks, total.impressions),
          Pledges: count(total.pledges),
          "Pledges per list": rate(total.pledges, total.lists),
          Money: sums(total),
        })
      : empty(
          "Nothing in these days",
          "A list counts here when its request has ",
          h("code", `shelf=${shelf}`),
          ".",
        ),
  );
  byId("shelf-days").hidden = !active.length;
  patch(byId("shelf-day-table"), table("Results by day", COLUMNS, active.toReversed()));
  const lines = ["lists", "clicks", "pledges"].map((name) => days.map((day) => day[name]));
  draw(days.map(midnightOf).map(epoch), ...lines);
}

export const resultsFeed = new Feed({ load, show, report: reportIn(panel), seconds: 10 });

period.addEventListener("change", () => go({ days: period.value }));
