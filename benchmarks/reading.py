"""Reading delimited text: CPU time beside pandas', and peak memory beside the file's size.

python benchmarks/reading.py [MEGABYTES]
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

# Each read has a process of its own, so that its peak is its own. Linux resets the peak on request.
MEASURE = """
import pathlib, re, sys, time, warnings
import pandas, latentia
path, small, reader, separator, decimal = sys.argv[1:]
def read(path):
    if reader == "pandas":
        return pandas.read_csv(path, sep=separator, decimal=decimal)
    return latentia.read(path)
def kilobytes(field):
    return int(re.search(field + r":\\s+(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])
warnings.simplefilter("ignore")
read(small)
pathlib.Path("/proc/self/clear_refs").write_text("5")
before, began = kilobytes("VmRSS"), time.process_time()
read(path)
print(time.process_time() - began, 1024 * (kilobytes("VmHWM") - before))
"""


def mixed(rng, n):
    return pd.DataFrame(
        {
            "id": [f"C{i:07d}" for i in range(n)],
            "day": (np.datetime64("2020-01-01") + rng.integers(1500, size=n)).astype(str),
            "town": rng.choice(["Aby", "Bø", "Cea, upper", "Dun"], n),
            "age": rng.integers(18, 90, n),
            "spent": np.where(rng.random(n) < 0.1, np.nan, rng.lognormal(4, 1, n).round(2)),
            "member": rng.choice(["yes", "no"], n),
        }
    )


def sentences(rng, n):
    words = np.array([f"word{i}" for i in range(5000)])
    return pd.DataFrame({"id": range(n), "text": [*map(" ".join, rng.choice(words, (n, 30)))]})


TABLES = {  # each with the bytes of a row, roughly
    "10 reals": (lambda rng, n: pd.DataFrame(rng.normal(size=(n, 10))), 200),
    "10 rounded reals": (lambda rng, n: pd.DataFrame(rng.normal(50, 9, (n, 10)).round(2)), 60),
    "the same, decimal commas": (
        lambda rng, n: pd.DataFrame(rng.normal(50, 9, (n, 10)).round(2)),
        60,
    ),
    "50 zeros and ones": (lambda rng, n: pd.DataFrame(rng.integers(2, size=(n, 50))), 100),
    "mixed": (mixed, 42),
    "sentences": (sentences, 270),
    "5,000 counts": (lambda rng, n: pd.DataFrame(rng.poisson(0.3, (n, 5000))), 10_000),
}


def measure(*arguments):
    command = [sys.executable, "-c", MEASURE, *map(str, arguments)]
    return map(float, subprocess.run(command, capture_output=True, check=True).stdout.split())


def main(megabytes):
    print(
        "| Table | MB | Seconds | Times pandas' | Memory, times the file |\n|---|---|---|---|---|"
    )
    with tempfile.TemporaryDirectory() as folder:
        path, small = Path(folder) / "table.csv", Path(folder) / "small.csv"
        for name, (make, row_bytes) in TABLES.items():
            marks = ";," if "commas" in name else ",."
            table = make(np.random.default_rng(0), megabytes * 10**6 // row_bytes).add_prefix("v")
            table.to_csv(path, index=False, sep=marks[0], decimal=marks[1])
            table.iloc[:3000, :10].to_csv(small, index=False, sep=marks[0], decimal=marks[1])
            ours, peak = measure(path, small, "latentia", *marks)
            theirs, _ = measure(path, small, "pandas", *marks)
            size = path.stat().st_size
            figures = f"{ours:.2f} | {ours / theirs:.1f} | {peak / size:.1f}"
            print(f"| {name} | {size / 1e6:.0f} | {figures} |")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 50)
