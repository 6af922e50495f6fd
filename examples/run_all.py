"""Run the whole gallery. Without the public data, each script uses a stand-in and says so."""

import subprocess
import sys
from pathlib import Path

import inputs

data, figures = inputs.folders(__doc__)
for script in sorted(Path(__file__).parent.glob("[0-9]*.py")):
    print(f"\n== {script.name}", flush=True)
    subprocess.run([sys.executable, script, data, figures], check=True)
