// The URL's fragment holds the page and its parameters, as in #overview?q=film&page=2.
// Panels read their state from it and keep no copy, so that Back, a reload and a pasted link all agree.

const FIRST_PAGE = "overview";

const listeners = [];

function parse() {
  const [name, ...query] = location.hash.slice(1).split("?");
  const known = [...document.querySelectorAll("[data-page]")].some((page) => page.dataset.page === name);
  return { page: known ? name : FIRST_PAGE, params: new URLSearchParams(query.join("?")) };
}

export const currentPage = () => parse().page;

/** A parameter of the current page, or null. */
export const param = (name) => parse().params.get(name) || null;

/** The link to this page with some parameters changed, or to another page. Null or "" drops a parameter. */
export function linkTo(changes, page = currentPage()) {
  const params = page === currentPage() ? parse().params : new URLSearchParams();
  for (const [name, value] of Object.entries(changes)) {
    if (value === null || value === "") params.delete(name);
    else params.set(name, value);
  }
  return params.size ? `#${page}?${params}` : `#${page}`;
}

function announce() {
  for (const listener of listeners) listener();
}

/**
 * Changes parameters of the current page, and gives whether any differed.
 * `replace` is for a step that Back should skip, such as a keystroke.
 */
export function go(changes, { replace = false } = {}) {
  const link = linkTo(changes);
  if (link === linkTo({})) return false;
  history[replace ? "replaceState" : "pushState"](null, "", link);
  announce();
  return true;
}

/** Calls `listener` after each change of page or parameters. The page's feeds are refreshed without it. */
export const onRoute = (listener) => listeners.push(listener);

addEventListener("hashchange", announce);
