"""The words and the main table, which the terminal and the page share."""

from typing import NamedTuple

from app.evaluation.results import Estimate, Evaluation, TaskResult

MISSING = "-"
ENOUGH_SUBJECTS = 30
TASK_TITLES = {
    "backers": "Projects for a backer",
    "audience": "Backers for a project",
    "groups": "Projects for a stored group",
    "co-backers": "Projects for a group of co-backers",
}


class Grid(NamedTuple):
    header: list[str]
    rows: list[list[str]]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def protocol_line(evaluation: Evaluation) -> str:
    folds, options = evaluation.folds, evaluation.options
    span = folds[0] if len(folds) == 1 else f"from {folds[0]} to {folds[-1]}"
    parts = [
        {
            "replay": f"Next-day replay of {counted(len(folds), 'day')}, {span}",
            "random": f"Random 80/20 split, {counted(len(folds), 'fold')}",
            "leave-one-out": f"One choice left out for each group, {counted(len(folds), 'fold')}",
        }[evaluation.protocol]
    ]
    if options.negatives:
        parts.append(f"ranked among {counted(options.negatives, 'sampled other')}")
    if options.cohort:
        parts.append(f"cohort {options.cohort}")
    return "; ".join(parts) + "."


def data_line(evaluation: Evaluation) -> str:
    return ", ".join(counted(count, name[:-1]) for name, count in evaluation.data.items() if count) + "."


def cases_line(task: str, result: TaskResult) -> str:
    subjects = counted(result.subjects, {"backers": "backer", "audience": "project"}.get(task, "group"))
    line = f"{counted(result.cases, 'case')} from {subjects}, with about {result.candidates:,.0f} candidates."
    return line if result.subjects >= ENOUGH_SUBJECTS else f"{line} That is too few to trust the intervals."


def figure(estimate: Estimate | None, style: str = ".3f", *, interval: bool = False) -> str:
    if estimate is None:
        return MISSING
    if not interval or estimate.low is None:
        return f"{estimate.value:{style}}"
    return f"{estimate.value:{style}} ({estimate.low:{style}}-{estimate.high:{style}})"


def main_grid(result: TaskResult, limit: int) -> Grid:
    header = ["Method", f"NDCG@{limit}", f"Lift over {result.against}" if result.against else "Lift"]
    header += [f"P@{limit}", f"R@{limit}", f"S@{limit}", "MRR", "Filled", "Coverage", "Popularity"]
    rows = [
        [
            name,
            figure(method.metrics[f"ndcg@{limit}"], interval=True),
            figure(method.lift.get(result.against or ""), ".2f", interval=True),
            *(figure(method.metrics[f"{metric}@{limit}"]) for metric in ("precision", "recall", "success")),
            figure(method.metrics["mrr"]),
            *(figure(method.metrics[metric], ".0%") for metric in ("filled", "coverage")),
            figure(method.metrics.get("popularity"), ",.0f"),
        ]
        for name, method in result.methods.items()
    ]
    return Grid(header, rows)
