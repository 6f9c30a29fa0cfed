// The table of campaigns: its phase, search, order and page, which all live in the URL.

import { get } from "../core/api.js";
import { byId, h, onSubmit, patch } from "../core/dom.js";
import { Feed, reportIn } from "../core/feed.js";
import { count, plural } from "../core/format.js";
import { currentPage, go, linkTo, onRoute, param } from "../core/route.js";
import { button, empty, table } from "../core/widgets.js";
import { revealCampaign, showUnlessChosen } from "./campaign.js";
import { columnsOf, ordersOf, PHASES } from "./columns.js";

const PAGE_SIZE = 10;
const MOST_PAGES = 1e8;
const TYPING_MILLISECONDS = 200;

const [panel, holder, search, phases, orders, pageField] = [
  "campaigns",
  "campaign-table",
  "search",
  "phase",
  "order",
  "page",
].map(byId);
let shownQuery = null;
let typing;
let lastTyped = null; // the link that the last keystroke led to

/** What the URL asks for. A part that makes no sense has its default. */
function asked() {
  const phase = Object.hasOwn(PHASES, param("phase")) ? param("phase") : "open";
  const named = ordersOf(phase).filter(({ order }) => order === param("order"));
  const { order, direction } =
    named.find((one) => one.direction === param("direction")) ?? named[0] ?? ordersOf(phase)[0];
  const page = Math.min(Math.max(parseInt(param("page"), 10) || 1, 1), MOST_PAGES);
  const q = (param("q") ?? "").slice(0, search.maxLength);
  return { q, phase, order, direction, limit: PAGE_SIZE, offset: (page - 1) * PAGE_SIZE };
}

const pageOf = (query) => query.offset / PAGE_SIZE + 1;
const turnTo = (page, how) => go({ page: page > 1 ? page : null }, how);
const toPhase = (phase) => ({
  phase: phase === "open" ? null : phase,
  order: null,
  direction: null,
  page: null,
});

async function load() {
  const query = asked();
  holder.ariaBusy = JSON.stringify(query) !== shownQuery;
  const found = await get("projects", query);
  const others = found.total ? [] : Object.keys(PHASES).filter((phase) => phase !== query.phase);
  const countIn = async (phase) => [phase, (await get("projects", { q: query.q, phase, limit: 1 })).total];
  const elsewhere = (await Promise.all(others.map(countIn))).filter(([, total]) => total);
  return { query, elsewhere, ...found };
}

function nothingFor({ q, phase }, elsewhere) {
  const links = elsewhere.map(([other, total]) =>
    h("a.block", { href: linkTo(toPhase(other)) }, `See ${plural(total, `${other} campaign`)}`),
  );
  if (q) {
    const cause = ["None has “", h("bdi", q), "” in its title, id, category or place."];
    return empty(`No ${phase} campaign matches`, cause, links);
  }
  if (links.length) {
    const effect = phase === "open" && "Lists hold only open campaigns, so every list is empty.";
    return empty(`No ${phase} campaigns`, effect, links);
  }
  const ways = [h("code", "crowdrec import"), ", or send them to ", h("code", "PUT /v1/projects/{id}")];
  return empty(`No ${phase} campaigns`, "None is stored, apart from any drafts. Load some with ", ways, ".");
}

function showPaging(query, total, last) {
  const page = pageOf(query);
  const turn = (text, to) => button(text, () => turnTo(to), { enabled: to !== page });
  byId("paging").hidden = !total;
  const end = Math.min(query.offset + PAGE_SIZE, total);
  patch(byId("page-range"), `${count(query.offset + 1)}–${count(end)} of ${count(total)}`);
  patch(byId("page-count"), `of ${count(last)}`);
  patch(byId("earlier-pages"), turn("First", 1), turn("Previous", Math.max(page - 1, 1)));
  patch(byId("later-pages"), turn("Next", Math.min(page + 1, last)), turn("Last", last));
}

function choose(row) {
  go({ campaign: row.id });
  revealCampaign();
}

function show({ query, items, total, elsewhere }) {
  const last = Math.max(Math.ceil(total / PAGE_SIZE), 1);
  // Campaigns close, and can take the last page with them.
  if (pageOf(query) > last) return turnTo(last, { replace: true });
  showUnlessChosen(items[0]?.id ?? null, holder.ariaBusy === "true");
  shownQuery = JSON.stringify(query);
  holder.ariaBusy = false;
  const label = `${PHASES[query.phase]} campaigns`;
  patch(byId("campaigns-title"), label);
  patch(holder, total ? table(label, columnsOf(query), items, choose) : nothingFor(query, elsewhere));
  showPaging(query, total, last);
}

function showControls() {
  if (currentPage() !== "overview") return;
  const query = asked();
  clearTimeout(typing);
  if (search.value.trim() !== query.q) search.value = query.q;
  patch(
    orders,
    ordersOf(query.phase).map((one) => h("option", { value: `${one.order} ${one.direction}` }, one.name)),
  );
  phases.value = query.phase;
  orders.value = `${query.order} ${query.direction}`;
  pageField.value = pageOf(query);
}

/** Back undoes a whole search, not one letter of it. */
function searchNow() {
  clearTimeout(typing);
  go({ q: search.value.trim(), page: null }, { replace: lastTyped === location.hash });
  lastTyped = location.hash;
}

export const campaignsFeed = new Feed({ load, show, report: reportIn(panel), seconds: 3 });

onSubmit(search.form, () => {
  searchNow();
  lastTyped = null;
});
search.addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(searchNow, TYPING_MILLISECONDS);
});
phases.addEventListener("change", () => go(toPhase(phases.value)));
orders.addEventListener("change", () => {
  const [order, direction] = orders.value.split(" ");
  go({ order, direction, page: null });
});
pageField.addEventListener("change", () => {
  turnTo(pageField.valueAsNumber);
  showControls();
});
onRoute(showControls);
showControls();
