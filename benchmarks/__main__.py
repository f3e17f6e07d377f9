"""python -m benchmarks [SECTION...] prints Markdown tables. By default it runs every section."""

import sys
from importlib import import_module

from benchmarks.baseline import baseline_rate

SECTIONS = ("fits", "designs", "commands", "knee", "peers", "recon", "study", "app")

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(SECTIONS):
        sys.exit(f"Unknown section {unknown.pop()}. Choose from: {', '.join(SECTIONS)}.")
    rate = baseline_rate()
    print(f"Baseline: curve_fit does {rate:,.0f} voxels a second, so a baseline second is {5000 / rate:.2f} s.")
    for section in sys.argv[1:] or SECTIONS:
        print(f"\n## {section.capitalize()}\n", flush=True)
        import_module(f"benchmarks.{section}").main()
