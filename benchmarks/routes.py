"""Every route and command, one at a time, on a small and a large platform of each shape.

`python -m benchmarks.routes donation` runs one shape.
A request's cell has the median wall time at the client and,
in brackets, the API process's median CPU time and the slowest wall time, all in milliseconds.
A command's has its wall time, its CPU time in brackets, and its peak memory.
"""

import json
import re
import sys
import time
from dataclasses import replace
from statistics import median

from app.data.synthetic import SIZES, PlatformSize
from benchmarks.common import PAPER, donation, print_table
from benchmarks.deployed import compile_kernels, cpu_seconds, generated, timed
from benchmarks.every_request import UNTIMED, Call, every_request
from tests.processes import Process, Product

ROUNDS = 7
LARGE = {
    "reward": PAPER,
    "donation": donation(100_000),
    "grants": PlatformSize(200_000, 12_000, 3_000, 1_500_000, 2_000, "grants"),
}
BEFORE_SERVING = ("--help", "import files", "import files --dry-run", "train", "migrate", "doctor")
AFTER_SERVING = (
    "export lists.parquet",
    "export groups.csv --groups",
    "export soon.jsonl --ending-soon",
    "evaluate --folds 1 --max-cases 200 --methods default,trending",
    "dump dump",
    "backup backup",
    "restore backup",
    "import --undo",
)


def _cell(api: Process, call: Call) -> str:
    walls, cpus = [], []
    for number in map(str, range(ROUNDS if call.repeats else 1)):
        body = None if call.body is None else json.dumps(call.body).replace("#", number)
        cpu, start = cpu_seconds(api.popen.pid), time.perf_counter()
        response = api.client.request(call.method, call.url.replace("#", number), content=body)
        walls.append(time.perf_counter() - start)
        cpus.append(cpu_seconds(api.popen.pid) - cpu)
        if response.status_code in (404, 409):  # such as a forecast where nothing has a goal
            return str(response.status_code)
        assert response.is_success, f"{call.name}: {response.text}"
    return f"{1e3 * median(walls):.1f} ({1e3 * median(cpus):.1f}; {1e3 * max(walls):.0f})"


def _untimed_routes(api: Process, calls: list[Call]) -> set[str]:
    sent = [f"{call.method} {call.url.partition('?')[0]}" for call in calls]
    paths = api.client.get("/openapi.json").json()["paths"]
    routes = {f"{method.upper()} {path}" for path, methods in paths.items() for method in methods} - UNTIMED
    return {one for one in routes if not any(re.fullmatch(re.sub("{.*?}", "[^/]+", one), to) for to in sent)}


def request_times(product: Product) -> dict[str, str]:
    start = time.perf_counter()
    api = product.start("api").ready()
    cells, calls = {"`crowdrec api`, until ready": f"{time.perf_counter() - start:.1f} s"}, []
    worker = product.start("worker", erasure_seconds=3600)
    while not api.client.get("/v1/trending").json()["status_as_of"]:
        time.sleep(0.1)
    for call in every_request(api.client):
        cells[call.name] = _cell(api, call)
        calls.append(call)
    missing = _untimed_routes(api, calls)
    assert not missing, f"no request times {missing}"
    for process in (api, worker):
        process.popen.terminate()
        process.popen.wait()
    return cells


def command_times(product: Product, commands: tuple[str, ...]) -> dict[str, str]:
    costs = {line: timed(product, *line.split()) for line in commands}
    return {
        f"`{line}`": f"{cost.seconds:.1f} s ({cost.cpu_seconds:.1f}), {cost.gigabytes:.1f} GB"
        for line, cost in costs.items()
    }


def main() -> None:
    compile_kernels()
    for shape in sys.argv[1:] or LARGE:
        columns = {}
        for name, size in (
            ("small", replace(SIZES["demo"], shape=LARGE[shape].shape)),
            ("large", LARGE[shape]),
        ):
            with generated(size) as product:
                cells = command_times(product, BEFORE_SERVING) | request_times(product)
                columns[name] = cells | command_times(product, AFTER_SERVING)
        rows = [(work, *(column[work] for column in columns.values())) for work in columns["large"]]
        print_table(f"Routes and commands: {shape}", [("Work", *columns), *rows])


if __name__ == "__main__":
    main()
