// One campaign: its status now, its forecast, and its funding and sigma over time.

import { get, lookUp, path } from "../core/api.js";
import { lineChart } from "../core/charts.js";
import { byId, h, patch } from "../core/dom.js";
import { Feed, reportIn } from "../core/feed.js";
import {
  count,
  date,
  epoch,
  money,
  secondsUntil,
  tenths,
  thousandths,
  titleOf,
  wholePercent,
} from "../core/format.js";
import { linkTo, param } from "../core/route.js";
import { badge, clipped, empty, facts, separated } from "../core/widgets.js";
import { inWords } from "./forecast.js";

const CURVE_SECONDS = 60; // after which a curve is counted again, even if the status has not moved
const REST_FACTOR = 50; // after counting a curve, the server is left alone for this many times as long

const STATES = {
  draft: ["idle", "Draft"],
  successful: ["good", "Successful"],
  failed: ["bad", "Failed"],
  canceled: ["warn", "Canceled"],
  suspended: ["warn", "Suspended"],
};

const panel = byId("campaign");
const drawPledged = lineChart(
  byId("pledged-chart"),
  [
    { label: "Pledged", tone: "accent", fill: true, stepped: true },
    { label: "Goal", tone: "muted", dashed: true },
    { label: "Forecast", tone: "second", dashed: true },
    { label: "80% interval", tone: "second", band: "low" },
    { label: "80% interval", tone: "second", band: "high" },
  ],
  { fromZero: true },
);
const drawSigma = lineChart(byId("sigma-chart"), [
  { label: "Sigma", tone: "second", fill: true, stepped: true },
]);
let unchosenId = null; // shown while the URL names no campaign
let shownId = null;
let curve = null;

export const aboutCampaign = ({ id, category, location }) =>
  separated([id, category, location].filter(Boolean).map(clipped));

/** Null for one that is open. */
export function stateOf({ state, launched_at: launch, deadline }) {
  if (state in STATES) return badge(...STATES[state]);
  if (deadline && secondsUntil(deadline) <= 0) return badge("idle", "Ended");
  return launch && secondsUntil(launch) > 0 ? badge("idle", "Upcoming") : null;
}

export const chosenCampaign = () => param("campaign") ?? unchosenId;

/** The first row of a new view stands in for a choice. It stays while that view's rows move. */
export function showUnlessChosen(id, isNewView) {
  if (id === unchosenId || (unchosenId !== null && !isNewView)) return;
  unchosenId = id;
  if (!param("campaign")) campaignFeed.refresh();
}

/** The server counts a curve from every pledge, so it is asked for only when it may have changed. */
async function curveOf({ id, status, probability, ...record }) {
  const basis = JSON.stringify([record, status?.pledged, status?.backers, status?.sold_out]);
  const started = performance.now();
  if (curve?.id === id) {
    const age = started - curve.at;
    if (age < REST_FACTOR * curve.took || (basis === curve.basis && age < CURVE_SECONDS * 1000)) {
      if (status || curve.status) return curve;
    }
  }
  const [{ points }, counted] = await Promise.all([
    get(path`projects/${id}/status/history`),
    !status && get(path`projects/${id}/status`),
  ]);
  curve = { id, basis, points, status: counted, at: started, took: performance.now() - started };
  return curve;
}

async function load() {
  const id = chosenCampaign();
  panel.hidden = id === null;
  panel.ariaBusy = id !== shownId;
  const campaign = id === null ? undefined : (await lookUp([id])).get(id);
  if (!campaign) return { id };
  const [counted, forecast] = await Promise.all([
    curveOf(campaign),
    campaign.probability !== null && get(path`projects/${id}/forecast`),
  ]);
  return { id, campaign, forecast, points: counted.points, status: campaign.status ?? counted.status };
}

function factsOf(campaign, status, isOpen) {
  const currency = campaign.currency ?? status.currency;
  return facts({
    Pledged: money(status.pledged, currency),
    Goal: money(campaign.goal, currency),
    Backers: count(status.backers),
    Deadline: date(campaign.deadline),
    ...(isOpen ? { Momentum: tenths(status.momentum.day) } : { Funded: wholePercent(status.funded) }),
    ...(isOpen && { Sigma: thousandths(status.sigma) }),
    ...(status.sold_out > 0 && { "Tiers sold out": wholePercent(status.sold_out) }),
  });
}

/** There is a point for each change, so the line is carried on to now, or to the deadline. */
function lineOf({ campaign: { deadline }, status, points }, isRunning) {
  const before = (time) => points.filter((point) => epoch(point.as_of) < epoch(time));
  if (isRunning || !points.length) return [...before(status.as_of), status];
  const ranOn = deadline && secondsUntil(deadline) <= 0 && before(deadline).length === points.length;
  return ranOn ? [...points, { ...points.at(-1), as_of: deadline }] : points;
}

function draw({ campaign, forecast }, line) {
  const times = line.map((point) => epoch(point.as_of));
  drawSigma(
    times,
    line.map((point) => point.sigma),
  );
  const sums = line.map((point) => Number(point.pledged));
  const ahead = ["median", "low", "high"].map((name) =>
    forecast?.pledged ? [...sums.slice(1).fill(null), sums.at(-1), Number(forecast.pledged[name])] : [],
  );
  if (forecast?.pledged) times.push(epoch(campaign.deadline));
  drawPledged(times, sums, Number(campaign.goal) > 0 ? times.map(() => Number(campaign.goal)) : [], ...ahead);
}

function showCampaign(loaded) {
  const { id, campaign, status, forecast } = loaded;
  byId("campaign-charts").hidden = !campaign;
  if (!campaign) {
    return patch(
      byId("campaign-facts"),
      empty("No such campaign", "No stored campaign has the id “", h("bdi", id), "”."),
    );
  }
  const state = campaign.status ? null : stateOf(campaign);
  patch(
    byId("campaign-facts"),
    h("h2", h("a", { href: linkTo({ campaign: id }) }, clipped(titleOf(campaign)))),
    h("div.hint", state && [state, " "], aboutCampaign(campaign)),
    factsOf(campaign, status, !state),
    (forecast || !state) && inWords(campaign, status, forecast),
  );
  draw(loaded, lineOf(loaded, Boolean(forecast) || !state));
}

/** On a narrow screen the panel is below the table. */
export function revealCampaign() {
  const { top } = panel.getBoundingClientRect();
  if (top < 0 || top > innerHeight * 0.7) panel.scrollIntoView();
}

function show(loaded) {
  showCampaign(loaded);
  if (loaded.id !== shownId && loaded.id === param("campaign")) revealCampaign();
  shownId = loaded.id;
  panel.ariaBusy = false;
}

export const campaignFeed = new Feed({ load, show, report: reportIn(panel), seconds: 3 });
