"""Runs every bench_*.py, or those named, each in a process of its own."""

import subprocess
import sys
from pathlib import Path

names = [path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py")]
if unknown := set(sys.argv[1:]) - set(names):
    sys.exit(f"No benchmark {', '.join(unknown)}. Choose from: {', '.join(sorted(names))}")
for name in sys.argv[1:] or sorted(names):
    subprocess.run([sys.executable, "-m", f"benchmarks.bench_{name}"], check=True)
