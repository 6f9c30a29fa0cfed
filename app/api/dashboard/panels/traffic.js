// The last five minutes of requests to the process that answered.

import { lineChart } from "../core/charts.js";
import { byId, patch } from "../core/dom.js";
import { milliseconds, plural } from "../core/format.js";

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

export const total = (steps, field) => steps.reduce((sum, step) => sum + step[field], 0);

export function showTraffic({ traffic: steps, step_seconds: seconds }) {
  const ends = steps.map((step) => step.start + seconds);
  drawRequests(
    ends,
    ...["requests", "lists", "errors"].map((field) => steps.map((step) => step[field] / seconds)),
  );
  drawLatency(ends, ...["p50", "p99"].map((field) => steps.map((step) => step[field] && step[field] * 1000)));

  const counts = `${plural(total(steps, "requests"), "request")} and ${plural(total(steps, "errors"), "error")}`;
  patch(byId("request-totals"), `${counts} in 5 min, on this server`);
  const last = steps.findLast((step) => step.requests);
  patch(
    byId("latency-now"),
    last
      ? `Latest: median ${milliseconds(last.p50)}, 99th percentile ${milliseconds(last.p99)}`
      : "No requests yet",
  );
}
