"""Run benchmarks, each in a process of its own, and write the manual's page on performance."""

import argparse
import inspect
import json
import os
import pkgutil
import subprocess
import sys
import tempfile
import warnings
from dataclasses import asdict
from importlib import import_module
from pathlib import Path

from benchmarks.harness import timed
from benchmarks.page import RESULTS, describe_machine, table_line, write_page

HERE = Path(__file__).parent
AREAS = [
    module.name
    for module in pkgutil.iter_modules([str(HERE)])
    if "\nTITLE = " in (HERE / f"{module.name}.py").read_text(encoding="utf-8")
]


def measure(area: str, data: Path, save: bool) -> None:
    warnings.simplefilter("ignore")
    module = import_module(f"benchmarks.{area}")
    first, again = timed(module.compile_kernels)[0], timed(module.compile_kernels)[0]
    print(f"{module.TITLE}: kernels ready in {first - again:.1f} s", flush=True)
    results = []
    for result in module.run(data):
        print(table_line(result), flush=True)
        results.append(asdict(result))
    if save:
        saved = {"title": module.TITLE, "method": inspect.getdoc(module), "results": results}
        saved |= {"compile_seconds": first - again, "machine": describe_machine()}
        RESULTS.mkdir(exist_ok=True)
        text = json.dumps(saved, indent=1, default=lambda value: value.item())
        (RESULTS / f"{area}.json").write_text(text + "\n", encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public data sets")
    parser.add_argument("areas", nargs="*", help=f"of {', '.join(AREAS)}; all by default")
    parser.add_argument("--trial", action="store_true", help="use cached kernels; write nothing")
    parser.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.areas) - set(AREAS):
        parser.error(f"no such area: {', '.join(unknown)}")
    for area in options.areas or AREAS:
        if options.trial or options.worker:
            measure(area, options.data, save=options.worker)
            continue
        with tempfile.TemporaryDirectory() as empty_cache:
            command = [sys.executable, "-m", "benchmarks", str(options.data), area, "--worker"]
            subprocess.run(
                command, env=os.environ | {"LATENTIA_CACHE_DIR": empty_cache}, check=True
            )
        write_page()


if __name__ == "__main__":
    main()
