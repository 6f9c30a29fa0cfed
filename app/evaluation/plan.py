"""Which protocol, folds, tasks and methods to run, given the options and the data."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from app.data.dataset import Dataset
from app.domain.errors import InvalidError
from app.evaluation.baselines.methods import ALL_TASKS, LOGGED, METHODS, Task
from app.evaluation.cases import TIMED_TASKS
from app.evaluation.logged import LOGGED_TASKS, LoggedLists
from app.evaluation.options import FORECAST, Options, ProtocolName
from app.evaluation.splits import folds_of, protocol_for, without_times
from app.models.registry import ModelParams


@dataclass(frozen=True)
class Plan:
    """What every fold shares. Methods are held by name, so that it can be pickled."""

    dataset: Dataset
    params: ModelParams
    options: Options
    protocol: ProtocolName
    folds: list[int]
    methods: dict[Task, list[str]]
    skipped: dict[str, str]  # why the data rules a method out
    logged: LoggedLists | None


def _check_names(kind: str, names: Iterable[str], known: Iterable[str]) -> None:
    if unknown := sorted(set(names) - set(known)):
        raise InvalidError(f"there is no {kind} {unknown[0]!r}; choose from {', '.join(known)}")


def check_names(options: Options, has_logs: bool) -> None:
    if LOGGED in (*options.methods, options.against) and not has_logs:
        raise InvalidError(f"the method {LOGGED} needs a file of the platform's lists: give --logged FILE")
    _check_names("task", options.tasks, [*ALL_TASKS, FORECAST])
    _check_names("method", options.methods, [*METHODS, LOGGED, "all"])
    _check_names("method", [options.against] if options.against else [], [*METHODS, LOGGED])


def _tasks(protocol: ProtocolName, options: Options) -> list[Task]:
    possible = [task for task in ALL_TASKS if protocol == "replay" or task not in TIMED_TASKS]
    if impossible := [task for task in options.tasks if task not in possible]:
        raise InvalidError(f"the task {impossible[0]} needs the times that a replay has")
    if protocol != "leave-one-out":
        return [task for task in possible if task in (options.tasks or possible)]
    if set(options.tasks) - {"groups"}:
        raise InvalidError("leave-one-out holds out the choices of stored groups, so its only task is groups")
    return ["groups"]


def make_plan(
    dataset: Dataset, params: ModelParams, options: Options, logged: LoggedLists | None = None
) -> Plan:
    check_names(options, logged is not None)
    if not len(dataset.pledges):
        raise InvalidError("there are no pledges to evaluate on: import some, or name a folder")
    if not (dataset.projects.opens < np.inf).any():
        raise InvalidError("no project was ever open: pledges need the records of their projects too")
    protocol = protocol_for(dataset, options)
    folds, tasks = folds_of(dataset, protocol, options), _tasks(protocol, options)
    if logged and (protocol != "replay" or not set(tasks) & set(LOGGED_TASKS)):
        raise InvalidError(f"--logged needs a replay with the task {' or '.join(LOGGED_TASKS)}")
    if protocol != "replay":
        dataset = without_times(dataset)

    named = {*options.methods, options.against}
    chosen, skipped = [], {}
    for name, method in METHODS.items():
        is_implied = "all" in named or not (options.methods or method.on_request)
        has_task = any(task in method.tasks for task in tasks)
        reason = method.skip_reason(dataset) if has_task else f"its tasks are {', '.join(method.tasks)}"
        if reason and name in named:
            raise InvalidError(f"cannot run {name}: {reason}")
        if reason and is_implied and has_task:
            skipped[name] = reason
        if not reason and (is_implied or name in named):
            chosen.append(name)
    by_task = {task: [name for name in chosen if task in METHODS[name].tasks] for task in tasks}
    methods = {task: names for task, names in by_task.items() if names or (logged and task in LOGGED_TASKS)}
    return Plan(dataset, params, options, protocol, folds, methods, skipped, logged)
