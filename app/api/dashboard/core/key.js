// The API key and its scopes. It lives in this tab alone, and leaves it only in the Authorization header.

// Deployments under different prefixes of one origin each have their own.
const SLOT = `crowdrec-access:${location.pathname}`;

let unstored = null; // for a browser that blocks storage

function saved() {
  try {
    return JSON.parse(sessionStorage.getItem(SLOT));
  } catch {
    return unstored;
  }
}

export const savedKey = () => saved()?.key ?? null;

/** Whether the key may call routes of this scope, such as "admin". */
export const may = (scope) => saved()?.scopes.includes(scope) ?? false;

/** Takes {key, scopes}, or null to sign out. A key's scopes never change. */
export function saveKey(access) {
  try {
    if (access === null) sessionStorage.removeItem(SLOT);
    else sessionStorage.setItem(SLOT, JSON.stringify(access));
  } catch {
    unstored = access;
  }
}
