"""What a request comes to once its shelf and any experiment have had their say."""

from typing import Any, Generic, NamedTuple, TypeVar

from pydantic import ValidationError

from app.domain.errors import InvalidError, UnavailableError
from app.domain.options import ShelfFilters
from app.domain.shelves import Shelf
from app.services.experiments import ActiveExperiment
from app.serving.scoring import Caller, Scored, for_backer, for_group, for_project, for_visitor
from app.serving.view import RequestContext
from app.store.sql.database import Connection
from app.store.sql.shelves import list_shelves
from app.telemetry import log

Options = TypeVar("Options", bound=ShelfFilters)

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
    id_prefix: str  # of the list's id

    def score(self, context: RequestContext) -> Scored:
        caller, options = self.caller, self.options
        if caller.similar_to is not None:
            return for_project(context, caller.similar_to, caller.backer_id)
        if caller.backer_id is not None:
            return for_backer(context, self.model, caller.backer_id)
        if caller.group is not None:
            how = (getattr(options, name) for name in ("aggregation", "exclude_backed"))
            return for_group(context, self.model, caller.group, *how)
        return for_visitor(context, self.model, caller.viewed, caller.home)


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

    def load(self, connection: Connection) -> None:
        self._experiment.load(connection)
        held = self._shelves
        self._shelves = {
            name: held[name] if name in held and held[name][0] == text else (text, _parsed(name, text))
            for name, text in list_shelves(connection).items()
        }

    def shelf(self, name: str) -> Shelf:
        if (held := self._shelves.get(name)) is None:
            raise InvalidError(f"shelf: none is named {name!r}")
        if held[1] is None:
            raise UnavailableError(f"the shelf {name} was stored by a newer version of CrowdRec")
        return held[1]

    def plan(
        self,
        context: RequestContext,
        caller: Caller,
        options: Options,
        *,
        model: str | None = None,
        served: bool = True,
    ) -> Plan[Options]:
        """Every list, rerank, page, explanation and export gets its model, options and id from here.

        `model` is for a route that has only one. Unless `served`, nobody counts in an experiment.
        """
        shelf = None if options.shelf is None else self.shelf(options.shelf)
        if shelf is not None:
            options = _filled_in(options, shelf)
        # A request that is refused must be refused before anyone counts as served.
        for clauses in (options.clauses, shelf and shelf.all_clauses):
            if clauses:
                context.state.columns.mask(clauses, context.now)
        model = "similar" if caller.similar_to is not None else model or getattr(options, "model", None)
        backer_id, prefix, store = caller.backer_id, "", context.view.backer_store
        if backer_id in store.merged:
            caller = caller._replace(backer_id=(backer_id := store.current_id(backer_id)))
        if model is None and backer_id is not None and backer_id not in store.opted_out:
            model, prefix = self._experiment.assign(backer_id, served=served)
        return Plan(caller, model or "default", options, shelf, prefix)


def _parsed(name: str, definition: str) -> Shelf | None:
    """One that this version cannot read must not stop the others, nor serve without its filters."""
    try:
        return Shelf.model_validate_json(definition)
    except ValidationError:
        log.error("shelf refused", shelf=name, remedy="upgrade this process")
        return None
