// The values of the API's `model` parameter.

export const MODELS = new Map([
  ["default", "The main model, tuned to your pledges"],
  ["personalrank", "What people with like pledges backed"],
  ["crowdrec", "A topic model, made for groups"],
  ["trending", "What is popular now, the same for everyone"],
]);

export const FALLBACK = "trending";
