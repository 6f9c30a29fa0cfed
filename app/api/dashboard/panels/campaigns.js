// The table of open campaigns: search, order and pages.

import { get, lookUp } from "../core/api.js";
import { byId, h, onSubmit, patch } from "../core/dom.js";
import { Feed, reportIn } from "../core/feed.js";
import { count, duration, secondsUntil, tenths, thousandths, titleOf, wholePercent } from "../core/format.js";
import { button, chooser, clipped, empty, gauge, table } from "../core/widgets.js";
import { aboutCampaign, chooseCampaign, chosenCampaign } from "./campaign.js";

const PAGE_SIZE = 10;
const TYPING_MILLISECONDS = 200;

const [search, order, holder] = ["search", "order", "campaign-table"].map(byId);
let query = { q: "", order: order.value, limit: PAGE_SIZE, offset: 0 };
let shown = null;
let typing;

function funding({ status }) {
  const funded = status?.funded ?? null;
  return funded === null
    ? wholePercent(null)
    : gauge(funded, wholePercent(funded), funded >= 1 ? "good" : "");
}

const COLUMNS = [
  [
    "Campaign",
    (row) => [
      chooser(row.id === chosenCampaign(), clipped(titleOf(row))),
      h("span.hint.clipped", aboutCampaign(row)),
    ],
    ".fills",
  ],
  ["Funded", funding],
  ["Sigma", (row) => thousandths(row.status?.sigma), ".number"],
  ["Backers", (row) => count(row.status?.backers), ".number.wide-only"],
  ["Momentum", (row) => tenths(row.status?.momentum.day), ".number.wide-only"],
  ["Ends in", (row) => duration(row.deadline && Math.max(secondsUntil(row.deadline), 0)), ".number"],
];

async function load() {
  const asked = query;
  // Rows keep their places while someone is pointing at them or tabbing through them.
  if (shown?.asked === asked && holder.querySelector("tbody:hover, tbody :focus-visible")) {
    const fresh = await lookUp(shown.items.map((row) => row.id));
    return { ...shown, items: [...fresh.values()] };
  }
  return { asked, ...(await get("projects", asked)) };
}

function ask(changes) {
  query = { ...query, offset: 0, ...changes };
  campaignsFeed.refresh();
}

function choose(row) {
  chooseCampaign(row);
  show(shown);
  const detail = byId("campaign");
  if (detail.offsetTop > holder.offsetTop) detail.scrollIntoView({ block: "nearest" }); // below, on a narrow screen
}

function nothingFor(words) {
  if (words)
    return empty("No open campaign matches", `None has “${words}” in its title, id, category or place.`);
  const ways = [
    "Load some with ",
    h("code", "crowdrec import"),
    ", or send them to ",
    h("code", "PUT /v1/projects/{id}"),
    ".",
  ];
  return empty("No open campaigns", ways);
}

function show(page) {
  const { asked, items, total } = page;
  // Campaigns close, and can take the last page with them.
  if (asked.offset && !items.length)
    return ask({ offset: Math.max(Math.ceil(total / PAGE_SIZE) - 1, 0) * PAGE_SIZE });
  shown = page;
  if (items.length && chosenCampaign() === undefined) chooseCampaign(items[0]);
  patch(holder, items.length ? table("Open campaigns", COLUMNS, items, choose) : nothingFor(asked.q));
  const end = asked.offset + items.length;
  patch(
    byId("paging"),
    total > 0 && [
      h("span.hint", `${count(asked.offset + 1)}–${count(end)} of ${count(total)}`),
      h(
        "span.hint.wide-only",
        "Momentum counts backers, each half as much for every day since they pledged.",
      ),
      button("Previous", () => ask({ offset: asked.offset - PAGE_SIZE }), { enabled: asked.offset > 0 }),
      button("Next", () => ask({ offset: end }), { enabled: end < total }),
    ],
  );
}

function searchNow() {
  clearTimeout(typing);
  ask({ q: search.value.trim() });
}

export const campaignsFeed = new Feed({ load, show, report: reportIn(byId("campaigns")), seconds: 3 });

onSubmit(search.form, searchNow);
search.addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(searchNow, TYPING_MILLISECONDS);
});
order.addEventListener("change", () => ask({ order: order.value }));
