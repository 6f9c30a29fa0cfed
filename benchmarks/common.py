"""What the benchmarks share: platform sizes, the open candidates, timing and the table of ratios."""

import resource
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import astuple, dataclass
from statistics import median

from app.data.candidates import Candidates, candidates_of
from app.data.dataset import Dataset
from app.data.splits import open_rows
from app.data.status import StatusParams
from app.data.synthetic import SIZES, PlatformSize, generate_platform

NOW = 1_800_000_000.0
PAPER, FULL = SIZES["paper"], SIZES["full"]


def scaled(size: PlatformSize, factor: float) -> PlatformSize:
    backers, projects, opened, pledges, groups = (max(round(one * factor), 1) for one in astuple(size)[:-1])
    return PlatformSize(backers, projects, opened, pledges, groups, size.shape)


def donation(campaigns: int) -> PlatformSize:
    """So many campaigns that never end, with five pledges each on average."""
    return PlatformSize(2 * campaigns, campaigns, campaigns, 5 * campaigns, campaigns // 50, "donation")


def platform(size: PlatformSize = PAPER, seed: int = 0) -> Dataset:
    return generate_platform(size, seed, NOW)


def open_candidates(dataset: Dataset, now: float = NOW) -> Candidates:
    return candidates_of(dataset, open_rows(dataset, now), now, StatusParams())


def seconds(*functions: Callable[[], object], rounds: int = 5, warm_up: bool = True) -> list[float]:
    """The median wall time of each. Their runs are interleaved, so that noise affects all alike."""
    taken: list[list[float]] = [[] for _ in functions]
    for _ in range(rounds + warm_up):
        for function, times in zip(functions, taken, strict=True):
            start = time.perf_counter()
            function()
            times.append(time.perf_counter() - start)
    return [median(times[warm_up:]) for times in taken]


def peak_gigabytes() -> float:
    """The most memory that this process has held."""
    return (
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    )


@dataclass(frozen=True)
class Ratio:
    """Two costs of the same work, such as seconds or gigabytes. The ratio is theirs over ours."""

    work: str
    ours: float
    against: str
    theirs: float
    target: float | None = None  # the least ratio that is good enough
    unit: str = "s"


def of_rounds(work: str, ours: Sequence[float], peer: str, theirs: Sequence[float], target: float) -> Ratio:
    """The medians of rounds that took turns. The label has the ratio's range."""
    ratios = [other / own for own, other in zip(ours, theirs, strict=True)]
    against = f"{peer} ({min(ratios):.2f}x to {max(ratios):.2f}x by round)"
    return Ratio(work, median(ours), against, median(theirs), target)


def print_ratios(title: str, ratios: Iterable[Ratio]) -> None:
    rows = [("Work", "CrowdRec", "Against", "Theirs", "Ratio", "Target")]
    for ratio in ratios:
        gain = ratio.theirs / ratio.ours
        verdict = (
            "" if ratio.target is None else f"{ratio.target:g}x {'met' if gain >= ratio.target else 'MISSED'}"
        )
        ours, theirs = (_cost(cost, ratio.unit) for cost in (ratio.ours, ratio.theirs))
        rows.append((ratio.work, ours, ratio.against, theirs, f"{gain:,.2f}x", verdict))
    print_table(title, rows)


def print_table(title: str, rows: Sequence[Sequence[str]]) -> None:
    """In Markdown, ready for the docs. The first row is the header."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [" | ".join(map(str.ljust, row, widths)) for row in rows]
    lines.insert(1, " | ".join("-" * width for width in widths))
    print(f"\n### {title}\n", *(f"| {line} |" for line in lines), sep="\n", flush=True)


def _cost(cost: float, unit: str) -> str:
    if unit == "s" and cost < 1:
        cost, unit = (cost * 1e3, "ms") if cost >= 1e-3 else (cost * 1e6, "us")
    return f"{cost:,.0f} {unit}" if cost >= 100 else f"{cost:.3g} {unit}"
