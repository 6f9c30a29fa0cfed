// The last five minutes of requests to all replicas.

import { lineChart } from "../core/charts.js";
import { byId, patch } from "../core/dom.js";
import { milliseconds, percent, plural } from "../core/format.js";

const drawRequests = lineChart(
  byId("request-chart"),
  [
    { label: "All requests", tone: "accent", fill: true },
    { label: "Lists", tone: "second" },
    { label: "Server errors", tone: "bad" },
  ],
  { fromZero: true },
);
const drawLatency = lineChart(
  byId("latency-chart"),
  [
    { label: "Median", tone: "accent", fill: true },
    { label: "99th percentile", tone: "second" },
  ],
  { fromZero: true, unit: " ms" },
);

export function showTraffic({ traffic: steps, step_seconds: seconds, last_5_minutes: totals, worker }) {
  const ends = steps.map((step) => step.start + seconds);
  drawRequests(
    ends,
    ...["requests", "lists", "errors"].map((field) => steps.map((step) => step[field] / seconds)),
  );
  drawLatency(ends, ...["p50", "p99"].map((field) => steps.map((step) => step[field] && step[field] * 1000)));

  const { lists, fallbacks } = totals;
  const served = `${plural(lists, "list")} in 5 min, on ${worker ? "all replicas" : "this replica"}`;
  patch(
    byId("request-totals"),
    served,
    fallbacks > 0 && `; ${percent(fallbacks / lists)} fell back to trending`,
  );
  const last = steps.findLast((step) => step.requests);
  patch(
    byId("latency-now"),
    last
      ? `Latest: median ${milliseconds(last.p50)}, 99th percentile ${milliseconds(last.p99)}`
      : "No requests yet",
  );
}
