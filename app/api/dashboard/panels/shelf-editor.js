// Editing, saving and deleting one shelf. Unsaved edits last until the tab is closed or reloaded.

import { act } from "../core/actions.js";
import { messageOf, path, put, remove } from "../core/api.js";
import { byId, patch } from "../core/dom.js";
import { markFields } from "../core/fields.js";
import { go } from "../core/route.js";
import { adminNote, badge, button, clipped } from "../core/widgets.js";
import { showFields } from "./shelf-form.js";

export const NEW = ""; // in place of the name of a shelf that is not stored yet

const [form, nameField] = ["shelf-editor", "shelf-name"].map(byId);
const drafts = new Map(); // by name: the shelf as it is edited, and the stored one that it began as
let current = null; // {name, draft, stored, feed}

const byKey = (_, value) =>
  value?.constructor === Object
    ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)))
    : value;
const same = (one, other) => JSON.stringify(one, byKey) === JSON.stringify(other, byKey);
const isEdited = (draft) => !same(draft.shelf, draft.base);

export const hasEdits = (name) => drafts.has(name) && isEdited(drafts.get(name));

/** As it stands in the form, or null if none is open. */
export const editedShelf = () => current?.draft.shelf ?? null;

/** Shows an API error beside the fields that it names. Null clears them. */
export function showErrors(error) {
  const causes = error?.causes.map((cause) => cause.replace(/^shelf(\.|: )/, "")) ?? [];
  const others = markFields(form, causes);
  const isMarked = others.length < causes.length;
  const summary =
    error && (isMarked ? ["Correct the marked fields.", ...others].join(" ") : messageOf(error));
  patch(byId("shelf-problem"), summary);
}

function effectOf(name) {
  const { draft, stored } = current;
  const effect = "Lists that name it change at once.";
  if (current.name === NEW) return stored.has(name) && `It replaces the stored shelf of this name. ${effect}`;
  return same(stored.get(name), draft.base)
    ? effect
    : `Someone changed or deleted it while you edited, and this undoes that. ${effect}`;
}

function save() {
  const { name: key, draft, feed } = current;
  const name = key === NEW ? nameField.value.trim() : key;
  if (!name) {
    markFields(form, ["name: A shelf needs a name."]);
    return nameField.focus();
  }
  const effect = effectOf(name);
  act({
    confirm: effect && { question: `Save ${name}?`, effect, verb: "Save" },
    async send() {
      try {
        await put(path`shelves/${name}`, draft.shelf);
      } catch (error) {
        showErrors(error);
        form.querySelector("[aria-invalid=true]")?.focus();
        throw error;
      }
      drafts.delete(key);
      nameField.value = "";
      go({ shelf: name, new: null }, { replace: true });
    },
    done: `${name} is saved.`,
    feed,
  });
}

function removeShelf() {
  const { name, feed } = current;
  act({
    confirm: {
      question: `Delete ${name}?`,
      effect: "Requests that still name it will be refused. Its results are kept.",
      verb: "Delete",
    },
    async send() {
      await remove(path`shelves/${name}`);
      drafts.delete(name);
      go({ shelf: null }, { replace: true });
    },
    done: `${name} is deleted.`,
    feed,
  });
}

function discard() {
  drafts.delete(current.name);
  current.feed.refresh();
}

function showControls() {
  const { name, draft, stored } = current;
  const edited = isEdited(draft);
  patch(
    byId("shelf-title"),
    name === NEW ? "New shelf" : clipped(name),
    edited && badge("warn", "Not saved"),
  );
  patch(
    byId("shelf-controls"),
    adminNote("save or delete shelves"),
    stored.has(name) && button("Delete", removeShelf, { admin: true }),
    button("Discard edits", discard, { enabled: edited }),
    button("Save", () => form.reportValidity() && save(), {
      admin: true,
      enabled: edited || name === NEW,
      class: "primary",
    }),
  );
}

/** `stored` has the shelves by name, and `feed` loads them. Gives whether the form now holds another shelf. */
export function edit(name, stored, feed) {
  const base = stored.get(name) ?? {};
  if (!hasEdits(name) && !same(drafts.get(name)?.base, base))
    drafts.set(name, { base, shelf: structuredClone(base) });
  const draft = drafts.get(name);
  const isOther = draft !== current?.draft;
  current = { name, draft, stored, feed };
  if (isOther) {
    nameField.closest(".field").hidden = name !== NEW;
    showFields(byId("shelf-fields"), draft.shelf);
    showErrors(null);
  }
  showControls();
  return isOther;
}

export function closeEditor() {
  current = null;
}

form.addEventListener("input", showControls);
addEventListener("beforeunload", (event) => [...drafts.values()].some(isEdited) && event.preventDefault());
