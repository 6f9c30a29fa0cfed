"""Whole `crowdrec train` commands on synthetic platforms of each shape, in CPU time.

`catalogue` grows the number of open campaigns, and `refit` adds the latest 1% of the pledges after a first
training. Name one to run only that.
"""

import csv
import sys
from dataclasses import replace
from pathlib import Path

from app.data.synthetic import PlatformSize
from benchmarks.common import PAPER, Ratio, donation, print_ratios, scaled
from benchmarks.deployed import compile_kernels, generated, snapshot_gigabytes, timed
from tests.processes import Product

CAMPAIGNS = 10_000, 16_000, 17_000, 50_000, 100_000
REFITS = {
    "Reward, 250,000 pledges": scaled(PAPER, 0.1),
    "Reward, 2.5 million pledges": PAPER,
    "Donation, 10,000 open": donation(10_000),
    "Donation, 100,000 open": donation(100_000),
    "Grants, 250,000 pledges": PlatformSize(40_000, 4_000, 1_000, 250_000, 0, "grants"),
}
NEW_SHARE = 0.01


def drop_texts(path: Path) -> None:
    with path.open(newline="") as file:
        reader = csv.DictReader(file)
        rows = list(reader)
    kept = [name for name in reader.fieldnames or () if name not in ("title", "description", "tags")]
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, kept, extrasaction="ignore")
        writer.writeheader()
        writer.writerows(rows)


def first_training(size: PlatformSize, with_texts: bool) -> tuple[float, float]:
    """CPU seconds, and the snapshot's gigabytes."""
    with generated(size) as product:
        if not with_texts:
            drop_texts(product.folder / "files" / "projects.csv")
        product.run("import", "files")
        return timed(product, "train").cpu_seconds, snapshot_gigabytes(product)


def catalogue() -> None:
    for title, rich in ("with texts and groups", True), ("with neither", False):
        sizes = (replace(size, groups=size.groups * rich) for size in map(donation, CAMPAIGNS))
        costs, ratios = [first_training(size, rich) for size in sizes], []
        for count, (seconds, gigabytes) in zip(CAMPAIGNS, costs, strict=True):
            times = 1.2 * count / CAMPAIGNS[0]
            ratios += [
                Ratio(f"{count:,} open", seconds, f"{times:.3g} times the first", times * costs[0][0], 1),
                Ratio(f"{count:,} open: snapshot", gigabytes, "the limit", 0.5, 1, "GB"),
            ]
        print_ratios(f"Campaigns that never end, {title}", ratios)


def hold_back_latest(product: Product) -> Path:
    """Move the latest pledges, 1% of the others, from the generated files to one of their own."""
    pledges, latest = product.folder / "files" / "pledges.csv", product.folder / "pledges.csv"
    with pledges.open("r+b") as file:  # in order of time
        header = file.readline()
        file.seek(round(pledges.stat().st_size / (1 + NEW_SHARE)))
        end = file.tell() + len(file.readline())
        latest.write_bytes(header + file.read())
        file.truncate(end)
    return latest


def refit() -> None:
    ratios = []
    for name, size in REFITS.items():
        with generated(size) as product:
            latest = hold_back_latest(product)
            product.run("import", "files")
            cold = timed(product, "train").cpu_seconds
            product.run("import", latest)
            ratios.append(Ratio(name, timed(product, "train").cpu_seconds, "the first `train`", cold, 3))
    print_ratios("A refit after 1% new pledges", ratios)


def main() -> None:
    compile_kernels()
    with generated(donation(9_000)) as product:  # large enough to need the kernels of pruned matrices
        product.run("import", "files")
        product.run("train")
    for name in sys.argv[1:] or ("catalogue", "refit"):
        {"catalogue": catalogue, "refit": refit}[name]()


if __name__ == "__main__":
    main()
