"""Runs the benchmarks, each in a fresh process. Name some to run only those, or any not listed here."""

import subprocess
import sys

DEFAULT = (
    "sampler",
    "lists",
    "fitting",
    "serving",
    "workers",
    "options",
    "text",
    "forecast",
    "writing",
    "interactions",
    "importing",
    "routes",
    "experiments",
)

if __name__ == "__main__":
    for name in sys.argv[1:] or DEFAULT:
        subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
