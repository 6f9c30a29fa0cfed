// Asking for the key, at first and whenever the API stops accepting it.

import { messageOf, tryKey } from "../core/api.js";
import { byId, onSubmit, patch } from "../core/dom.js";
import { saveKey, savedKey } from "../core/key.js";

const WRONG = "This key is wrong: the API does not know it, or it has expired.";

async function objectionTo(key) {
  if (!key) return "Paste an API key.";
  if (!/^[!-~]+$/.test(key)) return WRONG; // no key has other characters, and a header could not carry them
  try {
    await tryKey(key);
    return null;
  } catch (error) {
    return error.status === 401 ? WRONG : messageOf(error);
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
    const objection = await objectionTo(key);
    if (objection) return show(objection);
    saveKey(key);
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
