"""From what was asked and what the data allows, to what will be run."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from app.data.dataset import Dataset
from app.domain.errors import InvalidError
from app.evaluation.baselines.methods import EVERY_TASK, METHODS, Task
from app.evaluation.options import Options, ProtocolName
from app.evaluation.splits import folds_of, protocol_for, timeless
from app.models.registry import ModelParams


@dataclass(frozen=True)
class Plan:
    """What every fold shares. Methods are held by name, so that it can travel to another process."""

    dataset: Dataset
    params: ModelParams
    options: Options
    protocol: ProtocolName
    folds: list[int]
    methods: dict[Task, list[str]]
    skipped: dict[str, str]  # why the data rules a method out


def _check_names(kind: str, names: Iterable[str], known: Iterable[str]) -> None:
    if unknown := sorted(set(names) - set(known)):
        raise InvalidError(f"there is no {kind} {unknown[0]!r}; choose from {', '.join(known)}")


def check_names(options: Options) -> None:
    _check_names("task", options.tasks, EVERY_TASK)
    _check_names("method", options.methods, [*METHODS, "all"])
    _check_names("method", [options.against] if options.against else [], METHODS)


def _tasks(protocol: ProtocolName, options: Options) -> list[Task]:
    if protocol != "leave-one-out":
        return [task for task in EVERY_TASK if task in (options.tasks or EVERY_TASK)]
    if set(options.tasks) - {"groups"}:
        raise InvalidError("leave-one-out hides the choices of stored groups, so its only task is groups")
    return ["groups"]


def make_plan(dataset: Dataset, params: ModelParams, options: Options) -> Plan:
    check_names(options)
    if not len(dataset.pledges):
        raise InvalidError("there are no pledges to evaluate on: import some, or name a folder")
    if not (dataset.projects.opens < np.inf).any():
        raise InvalidError("no project was ever open: pledges need the records of their projects too")
    protocol = protocol_for(dataset, options)
    folds, tasks = folds_of(dataset, protocol, options), _tasks(protocol, options)
    if protocol != "replay":
        dataset = timeless(dataset)

    named = {*options.methods, options.against}
    chosen, skipped = [], {}
    for name, method in METHODS.items():
        is_implied = "all" in named or not (options.methods or method.on_request)
        has_task = any(task in method.tasks for task in tasks)
        obstacle = method.obstacle(dataset) if has_task else f"its tasks are {', '.join(method.tasks)}"
        if obstacle and name in named:
            raise InvalidError(f"cannot run {name}: {obstacle}")
        if obstacle and is_implied and has_task:
            skipped[name] = obstacle
        if not obstacle and (is_implied or name in named):
            chosen.append(name)
    methods = {
        task: names for task in tasks if (names := [one for one in chosen if task in METHODS[one].tasks])
    }
    return Plan(dataset, params, options, protocol, folds, methods, skipped)
