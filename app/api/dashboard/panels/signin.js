// Asking for the key, at first and whenever the API stops accepting it.

import { messageOf, tryKey } from "../core/api.js";
import { byId, onSubmit, patch } from "../core/dom.js";
import { saveKey, savedKey } from "../core/key.js";

const WRONG = "This key is wrong: the API does not know it, or it has expired.";

/** Gives the key's `scopes`, or an `objection` to it. */
async function check(key) {
  if (!key) return { objection: "Paste an API key." };
  // No key has other characters, and a header could not carry them.
  if (!/^[!-~]+$/.test(key)) return { objection: WRONG };
  try {
    return await tryKey(key);
  } catch (error) {
    return { objection: error.status === 401 ? WRONG : messageOf(error) };
  }
}

/** Shows either the form or the dashboard, and calls `onChange` each time. */
export function guard(onChange) {
  const field = byId("key");

  function show(problem) {
    const signedIn = savedKey() !== null;
    byId("sign-in").hidden = signedIn;
    byId("app").hidden = !signedIn;
    patch(byId("key-problem"), problem);
    if (!signedIn) {
      byId("confirm").close();
      field.focus();
      field.select();
    }
    onChange();
  }

  onSubmit(field.form, async () => {
    const key = field.value.trim();
    const { scopes, objection } = await check(key);
    if (objection) return show(objection);
    saveKey({ key, scopes });
    field.value = "";
    show();
    document.querySelector("nav [aria-current]").focus();
  });
  addEventListener("key-refused", () => {
    saveKey(null);
    show("The API no longer accepts your key. It may have expired or been revoked.");
  });
  byId("sign-out").addEventListener("click", () => {
    saveKey(null);
    location.reload(); // which also drops the data on the page
  });
  show();
}
