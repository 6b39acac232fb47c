"""Holds four of JAX's kernels to their references, as they are and with mistakes planted in them.

python -m tests.benchmarks.shipped_references [KERNEL...]
"""

import contextlib
import sys
import tempfile
from pathlib import Path

import pallint
from tests.trace.sweep.shipped_references import KERNELS

VARIANTS, FEW_VARIANTS = 100, 32


def swept(kernel, mistake, clauses, terms="", variants=VARIANTS):
    """Returns the errors and warnings, and how many variants equal the reference."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        Path("shipped.py").write_text(kernel.source(mistake))
        entry, equals = f"shipped.py:{kernel.call} {clauses}", f"reference{terms}"
        result = pallint.run_entries(entry, equals=equals, chip=kernel.chip, variants=variants)
    found = [each for each in result.findings if each.severity != "note"]
    for line in [*(f"{each.name}: {each.message} {each.notes}" for each in found), *result.summary]:
        print(f"    {line}", flush=True)
    return found, sum(row.comparison.status == "equal" for row in result.rows)


def main():
    results = []
    for name in sys.argv[1:] or KERNELS:
        print(name)
        kernel = KERNELS[name]
        alarms, equal = swept(kernel, None, kernel.clauses)
        results.append((not alarms and equal >= VARIANTS, f"{name} is quiet"))
        for mistake in kernel.mistakes:
            print(f"{name} {mistake}")
            _, is_hidden = swept(kernel, mistake, kernel.ordinary, ", data='normal'")
            found, _ = swept(kernel, mistake, kernel.clauses, variants=FEW_VARIANTS)
            found = found or swept(kernel, mistake, kernel.clauses)[0]
            results.append((is_hidden and found, f"{name} {mistake}: hidden, and then found"))
    for holds, claim in results:
        print("yes" if holds else "NO ", claim)
    sys.exit(not all(holds for holds, _ in results))


if __name__ == "__main__":
    main()
