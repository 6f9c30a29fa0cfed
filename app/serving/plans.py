"""What a request comes to once its shelf and any experiment have had their say."""

from collections.abc import Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from pydantic import ValidationError

from app.domain.errors import InvalidError, UnavailableError
from app.domain.experiments import CONTROL
from app.domain.list_ids import GROUP, MARK_BYTES, MARKED_ITEMS, shelf_suffix
from app.domain.options import ShelfFilters
from app.domain.shelves import Shelf
from app.domain.values import MAX_ID_LENGTH
from app.numerics.arrays import Rows
from app.services.experiments import ActiveExperiment, Arm
from app.serving.postprocess import FALLBACK, RankedList, apply_filters, rerank
from app.serving.scoring import FOLLOWED, Caller, Scored, for_backer, for_group, for_project, for_visitor
from app.serving.view import RequestContext
from app.store.sql.database import Connection
from app.store.sql.shelves import list_shelves
from app.telemetry import log

Options = TypeVar("Options", bound=ShelfFilters)

_MARK = np.dtype(f"S{MARK_BYTES}")

# A request may tighten these, and not loosen them: the least value holds.
_TIGHTEST: dict[str, Any] = {
    "max_per_creator": min,
    "max_per_category": min,
    "exclude_backed": lambda *given: "any" if "any" in given else "all",
}


class Plan(NamedTuple, Generic[Options]):
    caller: Caller
    model: str
    options: Options  # the request's, filled in from the shelf; the shelf's filters hold besides
    shelf: Shelf | None
    shelf_name: str | None  # under which it is counted: an arm's variant, and none for `control`
    recipient: str | None  # see `recipient_of`; set only with a shelf or an arm
    arm: Arm | None

    def score(self, context: RequestContext) -> Scored:
        """`control` gets the trending list, so a page that shows it is neither empty nor personal."""
        caller, options = self.caller, self.options
        model = FALLBACK if self.model == CONTROL else self.model
        if caller.similar_to is not None:
            return for_project(context, caller.similar_to, caller.backer_id)
        if caller.backer_id is not None:
            return for_backer(context, model, caller.backer_id)
        if caller.group is not None:
            how = (getattr(options, name) for name in ("aggregation", "exclude_backed"))
            return for_group(context, model, caller.group, *how)
        return for_visitor(context, model, caller.viewed, caller.home)

    def rerank(self, context: RequestContext, project_ids: Sequence[str]) -> RankedList:
        """`control` keeps the order that the platform gave."""
        if self.model != CONTROL:
            return rerank(self.score(context), project_ids, self.options, self.shelf)
        scored = self.score(context).whole()
        apply_filters(context, scored.eligible, self.options, self.shelf)
        scores, index_of = np.zeros(len(scored.eligible), np.float32), context.state.selector.index_of
        for score, row in enumerate(map(context.view.catalogue.ids.row, reversed(project_ids)), start=1):
            if 0 <= row < len(index_of) and index_of[row] >= 0:
                scores[index_of[row]] = score
        given = Scored(
            context, CONTROL, scores, 0.0, scored.eligible, lambda rows: [[] for _ in rows], scored.members
        )
        return rerank(given, project_ids, self.options)

    def list_id(self, context: RequestContext, unique: str, indices: Rows) -> str:
        """`indices` are the candidates in the list."""
        if self.arm is not None:
            unique = f"{self.arm.experiment_id}.{self.arm.name}.{unique}"
        if self.shelf_name is None:
            return unique
        marks = context.state.index.hashes.take(indices[:MARKED_ITEMS]).astype(_MARK).tobytes()
        return unique + shelf_suffix(self.shelf_name, context.now, self.recipient, marks)


def recipient_of(context: RequestContext, caller: Caller, seed: str | None) -> str | None:
    """The id that their pledges will have, after GROUP for a group. Failing any other, it is `seed`."""
    if seed is not None and (len(seed) > MAX_ID_LENGTH or not seed.isprintable()):
        seed = None
    if caller.group is not None:
        group_id = caller.group if isinstance(caller.group, str) else seed
        return group_id and GROUP + group_id
    backer_id = caller.backer_id or seed
    return backer_id and context.view.backer_store.current_id(backer_id)


def _filled_in(options: Options, shelf: Shelf) -> Options:
    own, given, changes = options.__dict__, options.model_fields_set, {}
    for name, value in shelf.options.items():
        if name in own and (name not in given or own[name] is None):
            changes[name] = value
        elif name in own and name in _TIGHTEST:
            changes[name] = _TIGHTEST[name](value, own[name])
    return options.model_copy(update=changes) if changes else options


class Planner:
    """The shelves and the running experiment, as one process sees them. Planning touches only memory."""

    def __init__(self, experiment: ActiveExperiment) -> None:
        self._experiment = experiment
        self._shelves: dict[str, tuple[str, Shelf | None]] = {}
        self._filled: dict[object, tuple[Shelf, Any]] = {}

    def load(self, connection: Connection, *, afresh: bool = True) -> None:
        held, self._filled = self._shelves, {}
        self._shelves = {
            name: held[name] if name in held and held[name][0] == text else (text, _parsed(name, text))
            for name, text in list_shelves(connection).items()
        }
        self._experiment.load(connection, afresh=afresh)  # after the shelves that its arms name

    def shelf(self, name: str) -> Shelf:
        if (held := self._shelves.get(name)) is None:
            raise InvalidError(f"shelf: none is named {name!r}")
        if held[1] is None:
            raise UnavailableError(f"the shelf {name} was stored by a newer version of CrowdRec")
        return held[1]

    def _with_shelf(self, options: Options, name: str | None, shelf: Shelf) -> Options:
        """Most requests give only the shelf's name, and copying their options costs more than the list."""
        if len(options.model_fields_set) > 1 or options.shelf is None:
            return _filled_in(options, shelf)
        found = self._filled.get(key := (type(options), options.shelf, name))
        if found is None or found[0] is not shelf:
            found = self._filled[key] = shelf, _filled_in(options, shelf)
        return found[1]

    def arm_of(self, context: RequestContext, recipient: str) -> Arm | None:
        running = self._experiment.running
        if running is None or recipient.startswith(GROUP) != (running.design.unit == "group"):
            return None
        return None if recipient in context.view.backer_store.opted_out else running.arm_of(recipient)

    def plan(
        self, context: RequestContext, caller: Caller, options: Options, *, model: str | None = None
    ) -> Plan[Options]:
        """Every list, rerank, page, explanation and export gets its model, options and id from here.

        `model` is for a route that has only one. Nobody counts as served until their list is made.
        """
        name, recipient, arm, store = options.shelf, None, None, context.view.backer_store
        shelf, running = None if name is None else self.shelf(name), self._experiment.running
        if caller.backer_id in store.merged:
            caller = caller._replace(backer_id=store.current_id(caller.backer_id))
        if caller.similar_to is not None:
            model = "similar"
        asked = getattr(options, "model", None)
        if shelf is not None or running is not None:
            recipient = recipient_of(context, caller, getattr(options, "seed", None))
            # A reminder lists what someone follows, which no arm ranks.
            may_vary = asked is None and model != FOLLOWED
            if (
                may_vary
                and running
                and recipient
                and running.covers(name, bool(shelf and shelf.model), bool(model))
            ):
                arm = self.arm_of(context, recipient)
            if arm is not None and arm.shelf is not None:
                shelf = self.shelf(name := arm.shelf)
            if shelf is not None:
                options = self._with_shelf(options, name, shelf)
        # A request that is refused must be refused before any of its lists is made.
        for clauses in (options.clauses, shelf and shelf.all_clauses):
            if clauses:
                context.state.columns.mask(clauses, context.now)
        if arm is not None and arm.name == CONTROL:
            return Plan(caller, CONTROL, options, shelf, None, recipient, arm)
        chosen: str | None = None if shelf is None else shelf.model
        if arm is not None and running is not None and (chosen is None or running.design.shelves):
            chosen = arm.model or chosen  # only a shelf that is under test gives up its model
        return Plan(caller, model or asked or chosen or "default", options, shelf, name, recipient, arm)


def _parsed(name: str, definition: str) -> Shelf | None:
    """One that this version cannot read must not stop the others, nor serve without its filters."""
    try:
        return Shelf.model_validate_json(definition)
    except ValidationError:
        log.error("shelf refused", shelf=name, remedy="upgrade this process")
        return None
