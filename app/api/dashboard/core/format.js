// Numbers and times as text. A value that is not known is a dash.

const MISSING = "–";
const UNITS = [
  [86_400, "d"],
  [3_600, "h"],
  [60, "min"],
];

function numbers(options) {
  const format = new Intl.NumberFormat("en", options);
  return (value) => (value === null || value === undefined ? MISSING : format.format(value));
}

const decimals = (digits) => ({ minimumFractionDigits: digits, maximumFractionDigits: digits });

export const count = numbers({ maximumFractionDigits: 0 });
export const tenths = numbers(decimals(1));
export const thousandths = numbers(decimals(3));
export const significant = numbers({ maximumSignificantDigits: 3 });
export const percent = numbers({ style: "percent", ...decimals(1) });
export const wholePercent = numbers({ style: "percent", roundingMode: "floor" }); // 99.6% is not yet funded
const amount = numbers({ maximumFractionDigits: 8 });

/** A forecast is never certain, so it is never 0% or 100%. */
export function chance(share) {
  if (share === null) return MISSING;
  return share < 0.01 ? "under 1%" : share > 0.99 ? "over 99%" : `${Math.round(share * 100)}%`;
}

export const roughly = (value) => Number(Number(value).toPrecision(3));

export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/** A currency is the platform's own text, and need not be an ISO code. */
export const money = (value, currency) =>
  value === null || !currency ? amount(value) : `${amount(value)} ${currency}`;

export const score = (value) => value.toPrecision(3);

export const milliseconds = (seconds) => (seconds === null ? MISSING : `${significant(seconds * 1000)} ms`);

export function duration(seconds) {
  if (seconds === null) return MISSING;
  const [size, unit] = UNITS.find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${seconds < 10 ? tenths(seconds) : count(Math.floor(seconds / size))} ${unit}`;
}

export const epoch = (time) => Date.parse(time) / 1000;

let manualNow = null;

/** Under the server's manual clock, ages count from its time. */
export function followClock({ clock, now }) {
  manualNow = clock === "manual" ? epoch(now) : null;
}

export const secondsUntil = (time) => epoch(time) - (manualNow ?? Date.now() / 1000);

export const ago = (time) => (secondsUntil(time) > -10 ? "just now" : `${duration(-secondsUntil(time))} ago`);

export const dateTime = (time) =>
  new Date(time).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "medium" });

export const date = (time) =>
  time === null ? MISSING : new Date(time).toLocaleDateString("en-GB", { dateStyle: "medium" });

export const titleOf = (project) => project.title ?? project.id;
