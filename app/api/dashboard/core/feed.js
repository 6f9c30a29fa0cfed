// Polling: one request at a time, none from a hidden tab, and never an older answer over a newer one.

import { messageOf } from "./api.js";
import { patch } from "./dom.js";

export class Feed {
  #options;
  #running = false;
  #turn = 0;
  #timer;

  /** `report` is given the error after a failed load, and null after a good one. No `seconds`: no polling. */
  constructor(options) {
    this.#options = options;
    document.addEventListener("visibilitychange", () => this.refresh());
  }

  /** Loads at once if wanted, as what it should load may have changed. */
  runWhile(wanted) {
    this.#running = wanted;
    this.refresh();
  }

  async refresh() {
    const { load, show, report, seconds } = this.#options;
    const turn = ++this.#turn;
    clearTimeout(this.#timer);
    if (!this.#running || document.hidden) return;
    const [outcome] = await Promise.allSettled([load()]);
    if (turn !== this.#turn) return;
    if (seconds) this.#timer = setTimeout(() => this.refresh(), seconds * 1000);
    report(outcome.reason ?? null);
    if (outcome.status === "fulfilled") show(outcome.value);
  }
}

/** A `report` that names the failure in the panel, and dims what the panel last showed. */
export function reportIn(panel) {
  return (error) => {
    panel.classList.toggle("stale", error !== null);
    patch(panel.querySelector(".problem"), error && `${messageOf(error)} Trying again…`);
  };
}
