// The values of the API's `model` parameter.

export const MODELS = new Map([
  ["default", "The ranker that validated best"],
  ["personalrank", "A random walk over pledges"],
  ["crowdrec", "The topic model"],
  ["trending", "The same for everyone"],
]);

export const FALLBACK = "trending";
