// One campaign: its status now, and its funding and sigma over time.

import { get, lookUp, path } from "../core/api.js";
import { lineChart } from "../core/charts.js";
import { byId, h, patch } from "../core/dom.js";
import { Feed, reportIn } from "../core/feed.js";
import { count, epoch, money, tenths, thousandths, titleOf, wholePercent } from "../core/format.js";
import { badge, clipped } from "../core/widgets.js";

const panel = byId("campaign");
const drawPledged = lineChart(byId("pledged-chart"), [{ label: "Pledged", tone: "accent", fill: true }], {
  stepped: true,
});
const drawSigma = lineChart(byId("sigma-chart"), [{ label: "Sigma", tone: "second", fill: true }], {
  stepped: true,
});
let chosen;

export const aboutCampaign = ({ id, category, location }) =>
  [id, category, location].filter(Boolean).join(" · ");

export const chosenCampaign = () => chosen?.id;

export function chooseCampaign(campaign) {
  chosen = campaign;
  panel.hidden = false;
  campaignFeed.refresh();
}

async function load() {
  if (!chosen) return null;
  const { id } = chosen;
  const [found, status, { points }] = await Promise.all([
    lookUp([id]),
    get(path`projects/${id}/status`),
    get(path`projects/${id}/status/history`),
  ]);
  return { campaign: found.get(id), status, points };
}

function show(loaded) {
  if (!loaded) return;
  const { campaign, status, points } = loaded;
  const facts = {
    Pledged: money(status.pledged, campaign.currency),
    Goal: money(campaign.goal, campaign.currency),
    Backers: count(status.backers),
    Sigma: thousandths(status.sigma),
    "Tiers sold out": wholePercent(status.sold_out),
    Momentum: tenths(status.momentum.day),
  };
  patch(
    byId("campaign-facts"),
    h("h2", clipped(titleOf(campaign))),
    h("p.hint.clipped", !status.open && [badge("warn", "No longer open"), " "], aboutCampaign(campaign)),
    h(
      "dl.facts",
      Object.entries(facts).map(([name, value]) => h("div", h("dt.hint", name), h("dd", value))),
    ),
  );
  // History has a point for each change, so the present status carries the line on to now.
  const line = [...points.filter((point) => epoch(point.as_of) < epoch(status.as_of)), status];
  const times = line.map((point) => epoch(point.as_of));
  drawPledged(
    times,
    line.map((point) => Number(point.pledged)),
  );
  drawSigma(
    times,
    line.map((point) => point.sigma),
  );
}

export const campaignFeed = new Feed({ load, show, report: reportIn(panel), seconds: 3 });
