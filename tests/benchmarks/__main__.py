"""Time mrfdsl beside its peers: `python tests/benchmarks [NAME…]`. See docs/performance.md."""

import sys
from importlib import import_module

from harness import BENCHMARKS, Unavailable

for module in ("fitting", "inference", "whole_commands", "matrix", "spellings", "large"):  # each adds its benchmarks
    import_module(module)

for name in sys.argv[1:] or BENCHMARKS:
    if name not in BENCHMARKS:
        sys.exit(f"There is no benchmark '{name}'. There are {', '.join(BENCHMARKS)}.")
    try:
        BENCHMARKS[name]()
    except Unavailable as reason:
        print(f"{name}: skipped, because {reason}")
