"""Run benchmarks, record their results, and write the manual's page on performance."""

import argparse
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks import classic, features, mixtures, page, topics
from benchmarks.harness import run_aloud

AREAS = {
    "mixtures": mixtures.BENCHMARKS,
    "topics": topics.BENCHMARKS,
    "classic": classic.BENCHMARKS,
    "features": features.BENCHMARKS,
}
BY_NAME = {benchmark.__name__: benchmark for area in AREAS.values() for benchmark in area}


def main() -> None:
    listing = (f"{name}: {' '.join(b.__name__ for b in area)}" for name, area in AREAS.items())
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="\n".join(["Areas, and their benchmarks:", *listing]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("data", type=Path, help="the folder of public data sets")
    parser.add_argument("names", nargs="*", help="areas or single benchmarks; all by default")
    parser.add_argument("--trial", action="store_true", help="print the results; write nothing")
    parser.add_argument("--page", action="store_true", help="run nothing; only write the page")
    options = parser.parse_args()
    if unknown := set(options.names) - set(AREAS) - set(BY_NAME):
        parser.error(f"no such area or benchmark: {', '.join(sorted(unknown))}")
    if options.page:
        page.write(BY_NAME.values())
        return
    for name in options.names or AREAS:
        for benchmark in AREAS.get(name) or [BY_NAME[name]]:
            # In a process of its own, so that its memory does not depend on what ran before.
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                rows = process.submit(run_aloud, benchmark, options.data).result()
            if not options.trial:
                page.record(benchmark, rows)
                page.write(BY_NAME.values())


if __name__ == "__main__":
    main()
