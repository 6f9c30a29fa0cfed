// Shows the sign-in form or the page that the URL's fragment names, and runs only that page's feeds.

import { byId } from "./core/dom.js";
import { currentPage, onRoute } from "./core/route.js";
import { campaignFeed } from "./panels/campaign.js";
import { campaignsFeed } from "./panels/campaigns.js";
import { experimentsFeed } from "./panels/experiments.js";
import { healthFeed } from "./panels/health.js";
import "./panels/playground.js";
import { guard } from "./panels/signin.js";
import { snapshotsFeed } from "./panels/snapshots.js";

const PAGES = new Map([
  ["overview", [campaignsFeed, campaignFeed]],
  ["models", [snapshotsFeed]],
  ["experiments", [experimentsFeed]],
  ["playground", []],
]);

function show() {
  const signedIn = !byId("app").hidden;
  const current = currentPage();
  for (const [name, feeds] of PAGES) {
    const link = document.querySelector(`nav a[href="#${name}"]`);
    document.querySelector(`[data-page="${name}"]`).hidden = name !== current;
    if (name === current) {
      link.setAttribute("aria-current", "page");
      document.title = `${link.textContent} · CrowdRec`;
    } else {
      link.removeAttribute("aria-current");
    }
    for (const feed of feeds) feed.runWhile(signedIn && name === current);
  }
}

onRoute(show);
guard(() => {
  healthFeed.runWhile(!byId("app").hidden);
  show();
});
