// Chart.js, in the page's colours. A tone is the name of a colour in base.css.

import { date, dateTime, percent, significant } from "./format.js";

const { Chart } = globalThis;
const DAY = 86_400;
const TICK_SECONDS = [
  1,
  5,
  15,
  30,
  60,
  120,
  300,
  900,
  1_800,
  3_600,
  10_800,
  21_600,
  43_200,
  DAY,
  2 * DAY,
  7 * DAY,
  30 * DAY,
];
const PIXELS_A_TICK = 62;
const Y_AXIS_PIXELS = 52; // so that charts above one another line up

// Functions, so that a redraw follows the colour scheme.
const colour =
  (tone, alpha = "") =>
  () =>
    getComputedStyle(document.body).getPropertyValue(`--${tone}`).trim() + alpha;
const paint = (tone, alpha) => ({ borderColor: colour(tone), backgroundColor: colour(tone, alpha) });

function inLegend({ datasetIndex }, { datasets }) {
  const { data, band } = datasets[datasetIndex];
  return data.length > 0 && band !== "low";
}

function create(canvas, type, datasets, { legend = false, tooltip, ...options }) {
  const font = { family: getComputedStyle(document.body).fontFamily, size: 11 };
  Object.assign(Chart.defaults.font, font);
  const labels = { color: colour("muted"), boxWidth: 12, boxHeight: 0, filter: inLegend };
  const chart = new Chart(canvas, {
    type,
    data: { datasets },
    options: {
      animation: false,
      maintainAspectRatio: false,
      locale: "en",
      plugins: { legend: { display: legend, position: "bottom", labels }, tooltip: { callbacks: tooltip } },
      ...options,
    },
  });
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => chart.update());
  return chart;
}

function axis({ ticks, grid = true, title, ...more }) {
  return {
    type: "linear",
    border: { display: false },
    grid: { display: grid, color: colour("line"), drawTicks: false },
    ticks: { color: colour("muted"), padding: 6, maxRotation: 0, ...ticks },
    title: { display: Boolean(title), text: title, color: colour("muted") },
    ...more,
  };
}

/** Epoch seconds, with ticks on round local times. Chart.js's own time axis needs a date library. */
function timeAxis() {
  let step;
  function afterBuildTicks(scale) {
    const least = (scale.max - scale.min) / Math.max(scale.chart.width / PIXELS_A_TICK - 1, 2);
    step = TICK_SECONDS.find((seconds) => seconds >= least) ?? Math.ceil(least / DAY) * DAY;
    const offset = new Date(scale.max * 1000).getTimezoneOffset() * 60;
    scale.ticks = [];
    for (
      let value = Math.ceil((scale.min - offset) / step) * step + offset;
      value <= scale.max;
      value += step
    ) {
      scale.ticks.push({ value });
    }
  }
  function callback(seconds) {
    const day = step > 30 * DAY ? { month: "short", year: "numeric" } : { day: "numeric", month: "short" };
    const style = step >= DAY ? day : { timeStyle: step < 60 ? "medium" : "short" };
    return new Date(seconds * 1000).toLocaleString("en-GB", style);
  }
  return axis({ grid: false, bounds: "data", afterBuildTicks, ticks: { callback } });
}

/**
 * Lines over time, or over a count named by `across`. Gives a function that draws (xs, each series' ys).
 * A series whose `band` is "high" is shaded down to the one before it, whose `band` is "low".
 */
export function lineChart(canvas, series, { across, unit = "", fromZero = false, daily = false } = {}) {
  const datasets = series.map(({ label, tone, fill = false, stepped = false, dashed = false, band }) => ({
    label,
    data: [],
    stepped,
    band,
    fill: band === "high" ? "-1" : fill && "start",
    borderDash: dashed ? [5, 4] : [],
    borderWidth: band ? 0.5 : 1.75,
    borderJoinStyle: "round",
    // A point with no neighbour has no line to show it.
    pointRadius: ({ dataset: { data }, dataIndex: at }) =>
      (data[at - 1]?.y ?? data[at + 1]?.y ?? null) === null ? 2 : 0,
    ...paint(tone, "1f"),
  }));
  const chart = create(canvas, "line", datasets, {
    legend: series.length > 1,
    layout: { padding: { right: 8 } },
    interaction: { mode: "index", intersect: false },
    tooltip: {
      title: ([{ parsed }]) =>
        across ? `${across} ${parsed.x}` : (daily ? date : dateTime)(parsed.x * 1000),
      label: ({ dataset, formattedValue }) =>
        ` ${[dataset.label, dataset.band].filter(Boolean).join(", ")}: ${formattedValue}${unit}`,
    },
    scales: {
      x: across ? axis({ grid: false, bounds: "data", title: across, ticks: { precision: 0 } }) : timeAxis(),
      y: axis({
        afterFit: (scale) => (scale.width = Math.max(scale.width, Y_AXIS_PIXELS)),
        beginAtZero: fromZero,
        ticks: { maxTicksLimit: 5, ...(unit && { callback: (value) => significant(value) + unit }) },
      }),
    },
  });
  return (xs, ...lines) => {
    lines.forEach((ys, at) => (datasets[at].data = ys.map((y, index) => ({ x: xs[index], y }))));
    // Around a single moment, Chart.js would make room for years.
    const isMoment = !across && xs.length > 0 && xs[0] === xs.at(-1);
    Object.assign(chart.options.scales.x, {
      min: isMoment ? xs[0] - DAY : undefined,
      max: isMoment ? xs[0] + DAY : undefined,
    });
    chart.update();
  };
}

/** Percentages as dots on their intervals. Gives a function that draws [{label, estimate, interval}]. */
export function intervalChart(canvas, title) {
  const dots = {
    type: "line",
    label: "Change",
    data: [],
    showLine: false,
    pointRadius: 5,
    ...paint("accent"),
  };
  const bars = {
    label: "95% range",
    data: [],
    barThickness: 14,
    borderRadius: 7,
    borderSkipped: false,
    ...paint("accent", "45"),
  };
  const chart = create(canvas, "bar", [dots, bars], {
    indexAxis: "y",
    tooltip: { label: ({ dataset, raw }) => ` ${dataset.label}: ${[raw].flat().map(percent).join(" to ")}` },
    scales: {
      x: axis({
        beginAtZero: true,
        title,
        ticks: { callback: percent, maxTicksLimit: 8 },
      }),
      y: axis({ type: "category", grid: false }),
    },
  });
  return (rows) => {
    chart.data.labels = rows.map((row) => row.label);
    dots.data = rows.map((row) => row.estimate);
    bars.data = rows.map((row) => row.interval);
    chart.update();
  };
}
