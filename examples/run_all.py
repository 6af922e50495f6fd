"""Run the whole gallery: python examples/run_all.py DATA_DIR FIGURE_DIR."""

import argparse
import subprocess
import sys
from pathlib import Path

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path, help="the public data sets; see docs/results.md")
parser.add_argument("figures", type=Path, help="where to draw the figures")
options = parser.parse_args()
options.figures.mkdir(parents=True, exist_ok=True)
for script in sorted(Path(__file__).parent.glob("[0-9]*.py")):
    print(f"\n== {script.name}", flush=True)
    subprocess.run([sys.executable, script, options.data, options.figures], check=True)
