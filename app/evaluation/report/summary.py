"""The summary lines and the main table, shared by the terminal and HTML reports."""

from typing import NamedTuple

from app.evaluation.results import Estimate, Evaluation, TaskResult

MISSING = "-"
MIN_SUBJECTS = 30
TASK_TITLES = {
    "backers": "Projects for a backer",
    "audience": "Backers for a project",
    "groups": "Projects for a stored group",
    "co-backers": "Projects for a group of co-backers",
}


class TextTable(NamedTuple):
    header: list[str]
    rows: list[list[str]]


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def protocol_line(evaluation: Evaluation) -> str:
    folds, options = evaluation.folds, evaluation.options
    span = folds[0] if len(folds) == 1 else f"from {folds[0]} to {folds[-1]}"
    parts = [
        {
            "replay": f"Next-day replay of {plural(len(folds), 'day')}, {span}",
            "random": f"Random 80/20 split, {plural(len(folds), 'fold')}",
            "leave-one-out": f"One choice left out for each group, {plural(len(folds), 'fold')}",
        }[evaluation.protocol]
    ]
    if options.negatives:
        parts.append(f"ranked among {plural(options.negatives, 'sampled other')}")
    if options.cohort:
        parts.append(f"cohort {options.cohort}")
    return "; ".join(parts) + "."


def data_line(evaluation: Evaluation) -> str:
    return ", ".join(plural(count, name[:-1]) for name, count in evaluation.data.items() if count) + "."


def cases_line(task: str, result: TaskResult) -> str:
    subjects = plural(result.subjects, {"backers": "backer", "audience": "project"}.get(task, "group"))
    line = f"{plural(result.cases, 'case')} from {subjects}, with about {result.candidates:,.0f} candidates."
    return line if result.subjects >= MIN_SUBJECTS else f"{line} That is too few to trust the intervals."


def format_estimate(estimate: Estimate | None, style: str = ".3f", *, interval: bool = False) -> str:
    if estimate is None:
        return MISSING
    if not interval or estimate.low is None:
        return f"{estimate.value:{style}}"
    return f"{estimate.value:{style}} ({estimate.low:{style}}-{estimate.high:{style}})"


def main_table(result: TaskResult, limit: int) -> TextTable:
    header = ["Method", f"NDCG@{limit}", f"Lift over {result.against}" if result.against else "Lift"]
    header += [f"P@{limit}", f"R@{limit}", f"S@{limit}", "MRR", "Filled", "Coverage", "Popularity"]
    accuracy = f"precision@{limit}", f"recall@{limit}", f"success@{limit}", "mrr"
    rows = [
        [
            name,
            format_estimate(method.metrics[f"ndcg@{limit}"], interval=True),
            format_estimate(method.lift.get(result.against or ""), ".2f", interval=True),
            *(format_estimate(method.metrics[metric]) for metric in accuracy),
            *(format_estimate(method.metrics[metric], ".0%") for metric in ("filled", "coverage")),
            format_estimate(method.metrics.get("popularity"), ",.0f"),
        ]
        for name, method in result.methods.items()
    ]
    return TextTable(header, rows)
