// Changing something: ask first, send it once, and say how it went.

import { messageOf } from "./api.js";
import { byId, patch } from "./dom.js";

const NOTICE_SECONDS = { good: 6, bad: 20 };

let busy = false;
let timer;

function notify(tone, text) {
  const notice = byId("notice");
  notice.className = tone;
  patch(notice, text);
  clearTimeout(timer);
  if (tone in NOTICE_SECONDS) timer = setTimeout(() => patch(notice), NOTICE_SECONDS[tone] * 1000);
}

function confirmed({ question, effect, verb }) {
  const dialog = byId("confirm");
  patch(byId("confirm-question"), question);
  patch(byId("confirm-effect"), effect);
  patch(byId("confirm-yes"), verb);
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true });
  });
}

/** `confirm` is for what changes the lists that people are served. */
export async function act({ confirm, send, done, feed }) {
  if (busy || (confirm && !(await confirmed(confirm)))) return;
  busy = true;
  notify("idle", "Working…");
  try {
    await send();
    notify("good", done);
  } catch (error) {
    notify("bad", messageOf(error));
  } finally {
    busy = false;
    feed.refresh();
  }
}
