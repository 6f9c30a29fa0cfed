// The API key. It lives in this tab alone, and leaves it only in the Authorization header.

// Deployments under different prefixes of one origin each have their own.
const SLOT = `crowdrec-key:${location.pathname}`;

let unstored = null; // for a browser that blocks storage

export function savedKey() {
  try {
    return sessionStorage.getItem(SLOT);
  } catch {
    return unstored;
  }
}

export function saveKey(key) {
  try {
    if (key === null) sessionStorage.removeItem(SLOT);
    else sessionStorage.setItem(SLOT, key);
  } catch {
    unstored = key;
  }
}
