// What is known of whoever a list is for, as far as the key may know it.

import { ask, get, path } from "../core/api.js";
import { h } from "../core/dom.js";
import { count, plural } from "../core/format.js";
import { linkTo } from "../core/route.js";
import { badge, campaignLink, clipped, separated } from "../core/widgets.js";

const MOST_MEMBERS = 50; // that the API describes at once

const backersOf = async (ids) =>
  (await ask("backers/profiles", { backer_ids: ids.slice(0, MOST_MEMBERS) })).items;

/** `whom` is from `Whom.asked`. `projectIds` are those whose titles `describe` needs. */
export async function profileOf(whom) {
  if (whom.viewed) return { viewed: whom.viewed, projectIds: whom.viewed };
  if (whom.backer_id) {
    const [backer] = await backersOf([whom.backer_id]);
    return { backer, projectIds: backer.activity?.project_ids ?? [] };
  }
  const group = whom.group_id && (await get(path`groups/${whom.group_id}/profile`));
  const ids = whom.members ?? group.members;
  const projectIds = group?.activity?.project_ids ?? [];
  return { group, size: ids.length, members: await backersOf(ids), projectIds };
}

const heading = (...parts) => h("h2.row", parts);

const unknown = (kind, id) => [
  heading(clipped(id), badge("warn", "Unknown")),
  h("p", `No ${kind} has this id, so check its spelling. An unknown ${kind} gets the list of a first visit.`),
];

const armOf = (activity) => activity?.arm && badge("idle", ["Experiment arm: ", activity.arm]);

function projectsOf(verb, { backed, project_ids: ids }, projects) {
  const links = ids.map((id) => campaignLink(id, projects));
  const which = ids.length < backed ? `. The latest ${ids.length}: ` : backed ? ": " : ".";
  return h("p", `${verb} ${plural(backed, "campaign")}${which}`, separated(links));
}

function backerOf({ id, known, activity }, projects) {
  if (!known) return unknown("backer", id);
  return [
    heading("Backer", clipped(id), activity?.opted_out && badge("warn", "Opted out"), armOf(activity)),
    activity && [
      activity.current_id !== id && h("p", "This id was merged into ", clipped(activity.current_id), "."),
      activity.opted_out &&
        h("p", "They get the list of a first visit, without the campaigns that they backed."),
      projectsOf("Backed", activity, projects),
    ],
  ];
}

function memberOf({ id, known, activity }) {
  const about = activity && (activity.opted_out ? "opted out" : `backed ${count(activity.backed)}`);
  return h(
    "a.chip",
    { href: linkTo({ for: "backer", id }) },
    clipped(id),
    known ? h("span.hint", about) : badge("warn", "Unknown"),
  );
}

function groupOf({ group, size, members }, projects) {
  if (group && !group.known) return unknown("group", group.id);
  const more = size > members.length && h("span.hint", `and ${count(size - members.length)} more`);
  return [
    heading(
      group && ["Group", clipped(group.id), "of"],
      h("span", plural(size, "member")),
      armOf(group?.activity),
    ),
    h("div.row", members.map(memberOf), more),
    group?.activity && projectsOf("As a group it chose", group.activity, projects),
  ];
}

function visitorOf(viewed, projects) {
  const linkOf = (id) => [campaignLink(id, projects), !projects.has(id) && [" ", badge("warn", "Unknown")]];
  return [
    heading("A visitor"),
    h("p", viewed.length ? ["Viewed ", separated(viewed.map(linkOf))] : "Nothing is known of them."),
  ];
}

export function describe(profile, projects) {
  if (profile.backer) return backerOf(profile.backer, projects);
  return profile.viewed ? visitorOf(profile.viewed, projects) : groupOf(profile, projects);
}
