"""Time mrfdsl beside its peers: `python tests/benchmarks [NAME…]`. See docs/performance.md."""

import sys

import fitting
import inference
import large
import whole_commands
from harness import BENCHMARKS, Unavailable

assert fitting and inference and large and whole_commands  # each adds its benchmarks

for name in sys.argv[1:] or BENCHMARKS:
    if name not in BENCHMARKS:
        sys.exit(f"There is no benchmark '{name}'. There are {', '.join(BENCHMARKS)}.")
    try:
        BENCHMARKS[name]()
    except Unavailable as reason:
        print(f"{name}: skipped, because {reason}")
