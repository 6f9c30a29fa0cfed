// Calls to the public API. Every failure becomes an ApiError whose message can be shown as it is.

import { savedKey } from "./key.js";

// Relative to this file, so that a proxy may serve everything under a prefix.
const BASE = new URL("../../v1/", import.meta.url);
const READ_SECONDS = 15;
const ACTION_SECONDS = 120; // activating a snapshot loads it

export const UNREACHABLE = 0;

export class ApiError extends Error {
  /** `causes` are the API's own words, each as `field: cause` where it names a field. */
  constructor(status, message, causes = []) {
    super(message);
    Object.assign(this, { status, causes });
  }
}

/** A template tag that percent-encodes each id: path`projects/${id}/status`. */
export function path(parts, ...ids) {
  // A browser folds these away, which would call another route.
  if (ids.some((id) => id === "." || id === "..")) throw new ApiError(422, "An id cannot be “.” or “..”.");
  return String.raw({ raw: parts }, ...ids.map((id) => encodeURIComponent(id.toWellFormed())));
}

function failure(status, problem) {
  if (typeof problem?.detail !== "string") {
    return new ApiError(
      UNREACHABLE,
      `The API cannot be reached: something else answered, with status ${status}.`,
    );
  }
  const cause = problem.detail;
  if (status === 403)
    return new ApiError(status, `This key is too weak: ${cause}. Sign in with a stronger one.`);
  const sentence = `${cause[0].toUpperCase()}${cause.slice(1)}${cause.endsWith("?") ? "" : "."}`;
  return new ApiError(status, sentence, cause.split(/; (?=[\w.]+: )/));
}

async function call(method, route, { query = {}, body, key = savedKey(), seconds = READ_SECONDS }) {
  const url = new URL(route, BASE);
  url.search = new URLSearchParams(query);
  let response;
  try {
    response = await fetch(url, {
      method,
      headers: { Authorization: `Bearer ${key}`, ...(body && { "Content-Type": "application/json" }) },
      body: body && JSON.stringify(body),
      cache: "no-store",
      signal: AbortSignal.timeout(seconds * 1000),
    });
  } catch (error) {
    const late = error.name === "TimeoutError";
    throw new ApiError(
      UNREACHABLE,
      late ? `The API did not answer within ${seconds} seconds.` : "The API cannot be reached.",
    );
  }
  const answer = await response.json().catch(() => null);
  if (response.status === 204 || (response.ok && answer)) return answer;
  if (response.status === 401 && key === savedKey()) dispatchEvent(new Event("key-refused"));
  throw failure(response.status, answer);
}

export const get = (route, query) => call("GET", route, { query });
export const post = (route, body, query) => call("POST", route, { body, query, seconds: ACTION_SECONDS });
export const put = (route, body) => call("PUT", route, { body });
export const remove = (route) => call("DELETE", route, {});
/** A POST that only reads. */
export const ask = (route, body) => call("POST", route, { body });
export const tryKey = (key) => call("GET", "keys/current", { key });

/** The message of a failed call. Any other error is a bug, and is thrown on. */
export function messageOf(error) {
  if (error instanceof ApiError) return error.message;
  throw error;
}

/** Projects by id. Unknown ones are left out. */
export async function lookUp(ids) {
  const found = await ask("projects/lookup", { project_ids: [...new Set(ids)] });
  return new Map(found.items.map((project) => [project.id, project]));
}
