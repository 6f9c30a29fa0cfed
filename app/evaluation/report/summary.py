"""The summary lines and the main table, shared by the terminal and HTML reports."""

import re
from typing import NamedTuple

from app.domain.messages import plural
from app.evaluation.baselines.methods import LOGGED, Setting, Task
from app.evaluation.logged import MAX_AGE
from app.evaluation.results import Estimate, Evaluation, TaskResult

MISSING = "-"
MIN_SUBJECTS = 30
ESSENTIAL_COLUMNS = 3  # the first ones of a table, which show on the narrowest screen
TASK_TITLES = {
    "first-visits": "First visits",
    "backers": "Returning backers",
    "next-pledges": "Next pledge in a visit",
    "audience": "Backers for a project",
    "groups": "Projects for a stored group",
    "co-backers": "Projects for a group of co-backers",
}
SUBJECTS = {"audience": "project", "groups": "group", "co-backers": "group"}
HITS = {
    "audience": "someone who then backed the project",
    "groups": "what the group then chose",
    "co-backers": "what a member then chose",
}
LOGS_CAVEAT = (
    f"A visit is scored with its backer's latest list of the {MAX_AGE / 60:.0f} minutes before it. "
    "Such logs favour the logged lists: backers saw those, and could not see the others."
)


class Section(NamedTuple):
    """One table of a report."""

    key: str
    title: str
    task: Task
    result: TaskResult


class TextTable(NamedTuple):
    header: list[str]
    rows: list[list[str]]


def protocol_line(evaluation: Evaluation) -> str:
    folds, options = evaluation.folds, evaluation.options
    if not folds:
        return "Backtest of the funding forecast."
    span = folds[0] if len(folds) == 1 else f"from {folds[0]} to {folds[-1]}"
    parts = [
        {
            "replay": f"Replay of the visits of {plural(len(folds), 'day')}, {span}",
            "random": f"Random 80/20 split, {plural(len(folds), 'fold')}",
            "leave-one-out": f"One choice left out for each group, {plural(len(folds), 'fold')}",
        }[evaluation.protocol]
    ]
    if options.negatives:
        parts.append(f"ranked among {plural(options.negatives, 'sampled other')}")
    if options.cohort:
        parts.append(f"cohort {options.cohort}")
    return "; ".join(parts) + "."


def sections(evaluation: Evaluation) -> list[Section]:
    every = [Section(task, TASK_TITLES[task], task, result) for task, result in evaluation.tasks.items()]
    return every + [
        Section(f"{task}-{LOGGED}", f"{TASK_TITLES[task]} with a logged list", task, result)
        for task, result in evaluation.logged.items()
    ]


def _scope(evaluation: Evaluation, section: Section) -> str:
    result = section.result
    if LOGGED in result.methods:
        every = evaluation.tasks.get(section.task)
        return (
            f" ({result.cases:,} of {plural(every.cases, 'case')})"
            if every
            else f" ({plural(result.cases, 'case')})"
        )
    if not result.visits or not evaluation.visits:
        return ""
    share = result.visits / evaluation.visits
    return f" ({f'{share:.0%}' if share >= 0.01 else 'under 1%'} of visits)"


def _verdict(result: TaskResult, name: str, against: str) -> str:
    """By NDCG, which counts how high the hits rank as well as how many there are."""
    own = result.methods[name]
    if result.subjects < MIN_SUBJECTS:
        return f"There are too few cases to compare {name} with {against}."
    if against not in own.lift:
        has_hits = name in result.methods[against].lift
        return f"Only {name} had any hit." if has_hits else f"Neither {name} nor {against} had a hit."
    lift = own.lift[against]
    if lift.low is None or lift.high is None or lift.low <= 1 <= lift.high:
        return f"The difference between {name} and {against} could be chance."
    return f"Against {against}, {name} clearly did {'better' if lift.low > 1 else 'worse'}."


def finding(evaluation: Evaluation, section: Section) -> tuple[str, str]:
    """A label, and plain sentences on how the default, or else the best method, did against the baseline."""
    result, limit, against = section.result, evaluation.options.limit, section.result.against
    name = min(result.methods, key=lambda one: (one == against, one != "default"))

    def hits(method: str) -> str:
        share = 100 * result.methods[method].metrics[f"success@{limit}"].value
        return f"{share:.{1 if 0 < share < 10 else 0}f}"

    label, unit = section.title + _scope(evaluation, section), "cases" if result.visits is None else "visits"
    held = HITS.get(section.task, "what the backer then chose")
    text = f"The top {limit} of {name} held {held} in {hits(name)} {unit} of 100"
    if not against or against == name:
        return label, f"{text}."
    text = f"{_verdict(result, name, against)} {text}, against {hits(against)} for {against}."
    if lift := result.methods[name].lift.get(against):
        text += f" Its NDCG is {format_estimate(lift, '.2f', interval=True)} times as high."
    if (asked := evaluation.options.against) and asked not in result.methods:
        text += f" ({asked} does not run on this task.)"
    return label, text


def limits(evaluation: Evaluation) -> list[str]:
    """Whom the figures leave out, and what else a reader must know to trust them."""
    if not evaluation.folds:
        return []
    if evaluation.visits is None:
        return [
            "The figures leave out subjects with no other pledge to go by, and backers who opted out.",
            "This protocol ignores time, so it does not measure what users would have seen.",
        ]
    lines = [
        f"The days hold {plural(evaluation.visits, 'visit')} with a pledge to a project new to the backer. "
        "The figures leave out visitors who pledged nothing, renewals, tiny pledges, "
        "projects that could not be listed at that moment, and backers who opted out."
    ]
    if days := evaluation.validation_days:
        lines.append(f"Baselines were tuned on {plural(len(days), 'earlier day')}, up to {days[-1]}.")
    return [*lines, LOGS_CAVEAT] if evaluation.logged else lines


def _settings_text(settings: list[Setting]) -> str:
    """Where the folds chose differently, the most frequent choice."""
    text = ", ".join(f"{name} {value:,g}" for name, value in settings[0].items())
    text = re.sub(r"half_life_hours ([\d.,]+)", r"half-life \1 h", text).replace(
        "neighbours 0", "all neighbours"
    )
    return text if len(settings) == 1 else f"{text} (varies by fold)"


def settings_line(result: TaskResult) -> str:
    chosen = [
        f"{name}: {_settings_text(one.settings)}" for name, one in result.methods.items() if one.settings
    ]
    return f"Settings. {'; '.join(chosen)}." if chosen else ""


def data_line(evaluation: Evaluation) -> str:
    return ", ".join(plural(count, name[:-1]) for name, count in evaluation.data.items() if count) + "."


def cases_line(task: str, result: TaskResult) -> str:
    subjects = plural(result.subjects, SUBJECTS.get(task, "backer"))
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
