// Shows the sign-in form or the page that the URL's fragment names, and runs only that page's feeds.

import { byId } from "./core/dom.js";
import { currentPage, linkTo, onRoute } from "./core/route.js";
import { campaignFeed } from "./panels/campaign.js";
import { campaignsFeed } from "./panels/campaigns.js";
import { experimentsFeed } from "./panels/experiments.js";
import { healthFeed } from "./panels/health.js";
import { playgroundFeed } from "./panels/playground.js";
import { previewFeed } from "./panels/shelf-preview.js";
import { resultsFeed } from "./panels/shelf-results.js";
import { shelvesFeed } from "./panels/shelves.js";
import { guard } from "./panels/signin.js";
import { snapshotsFeed } from "./panels/snapshots.js";

const PAGES = new Map([
  ["overview", [campaignsFeed, campaignFeed]],
  ["models", [snapshotsFeed]],
  ["experiments", [experimentsFeed]],
  ["shelves", [shelvesFeed, previewFeed, resultsFeed]],
  ["playground", [playgroundFeed]],
]);

function show() {
  const signedIn = !byId("app").hidden;
  const current = currentPage();
  for (const [name, feeds] of PAGES) {
    const link = document.querySelector(`nav a[href^="#${name}"]`);
    document.querySelector(`[data-page="${name}"]`).hidden = name !== current;
    if (name === current) {
      link.href = linkTo({}); // so that coming back finds the page as it was left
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
