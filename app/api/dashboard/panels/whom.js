// The fields that say whom a list is for, with samples to try. The answer lives in the URL.

import { get } from "../core/api.js";
import { h, patch } from "../core/dom.js";
import { count, plural } from "../core/format.js";
import { may } from "../core/key.js";
import { linkTo, param } from "../core/route.js";
import { adminNote, clipped } from "../core/widgets.js";

const SEVERAL = 'b1, b2, "an id, with a comma"';
const KINDS = {
  backer: { name: "A backer", label: "Backer id", body: (id) => ({ backer_id: id }) },
  group: { name: "A stored group", label: "Group id", body: (id) => ({ group_id: id }) },
  members: {
    name: "Typed members",
    label: "Members’ ids",
    placeholder: SEVERAL,
    body: (ids) => ({ members: idsIn(ids) }),
  },
  visitor: {
    name: "A visitor",
    label: "Ids of the campaigns that they viewed",
    placeholder: "None, or p1, p2",
    body: (ids) => ({ viewed: idsIn(ids) }),
  },
};

/** Commas and line breaks separate ids. As in CSV, quotes keep a comma in one. */
function idsIn(text) {
  const found = text.matchAll(/[ \t]*"((?:[^"\n]|"")*)"(?=[ \t]*(?:[,\n]|$))|[^,\n]+/g);
  const ids = [...found].map(([bare, quoted]) => (quoted?.replaceAll('""', '"') ?? bare).trim());
  return [...new Set(ids.filter(Boolean))];
}

export class Whom {
  #usual;
  #kind;
  #field;
  #label = h("span");
  #sampleHolder;
  #samples = null;

  /** The fields go first in the form's `.fields`, and the samples in its `.samples`. */
  constructor(form, label, usual) {
    const options = Object.entries(KINDS).map(([value, { name }]) => h("option", { value }, name));
    this.#usual = usual;
    this.#kind = h("select", options);
    this.#field = h("textarea", { rows: 1, autocapitalize: "off", spellcheck: false, enterkeyhint: "go" });
    this.#sampleHolder = form.querySelector(".samples");
    form
      .querySelector(".fields")
      .prepend(h("label", label, this.#kind), h("label.grow", this.#label, this.#field));
    this.#kind.addEventListener("change", () => {
      this.#field.value = "";
      this.#showKind();
    });
    this.#field.addEventListener("keydown", (event) => {
      if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
      event.preventDefault();
      form.requestSubmit();
    });
  }

  #named() {
    return { kind: Object.hasOwn(KINDS, param("for")) ? param("for") : this.#usual, id: param("id") ?? "" };
  }

  /** Whom the URL names, as the fields of a request's body. Null if an id is missing. */
  asked() {
    const { kind, id } = this.#named();
    return id || kind === "visitor" ? KINDS[kind].body(id) : null;
  }

  /** The fields, as parameters for `go`. */
  typed() {
    return { for: this.#kind.value, id: this.#field.value.trim() };
  }

  /** Makes the fields agree with the URL. */
  restore() {
    const { kind, id } = this.#named();
    this.#kind.value = kind;
    this.#field.value = id;
    this.#showKind();
  }

  /** They are a convenience, so a failure only leaves them out. */
  async loadSamples() {
    this.#samples = may("admin") ? await get("samples").catch(() => null) : null;
    this.#showKind();
  }

  #showKind() {
    const kind = this.#kind.value;
    patch(this.#label, KINDS[kind].label);
    this.#field.placeholder = KINDS[kind].placeholder ?? "";
    const link = (id, about) =>
      h("a.chip", { href: linkTo({ for: kind, id }) }, clipped(id), h("span.hint", about));
    const { backers = [], groups = [] } = this.#samples ?? {};
    const some = backers.slice(-3).map(({ id }) => (/[,"]/.test(id) ? `"${id.replaceAll('"', '""')}"` : id));
    const links = {
      backer: backers.map(({ id, backed }) => link(id, `backed ${count(backed)}`)),
      group: groups.map(({ id, members }) => link(id, plural(members, "member"))),
      members: some.length > 1 ? [link(some.join(", "), "")] : [],
      visitor: [],
    }[kind];
    patch(
      this.#sampleHolder,
      links.length > 0 && [h("span.hint", "Try"), links],
      kind !== "visitor" && adminNote("see samples, histories and experiment arms"),
    );
  }
}
