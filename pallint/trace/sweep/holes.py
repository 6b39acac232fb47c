"""Finds the variants that a function refuses although it accepts a smaller and a larger one."""

import math
from collections import defaultdict
from collections.abc import Iterator

from pallint.trace.sweep.tally import Tally, VariantResult


def holes_of(tally: Tally) -> list[VariantResult]:
    """Returns refused variants: first those that no divisibility explains, then the smallest."""
    accepted: dict[object, list[int]] = defaultdict(list)
    for result in tally.checked:
        for line, value in _lines_through(result):
            accepted[line].append(value)
    ranked = []
    for result in tally.refused:
        around = ((value, accepted[line]) for line, value in _lines_through(result))
        inside = [(n, others) for n, others in around if others and min(others) < n < max(others)]
        if inside:
            ranked.append((all(n % math.gcd(*others) for n, others in inside), result))
    return [result for _, result in sorted(ranked, key=lambda pair: pair[0])]


def _lines_through(result: VariantResult) -> Iterator[tuple[object, int]]:
    """For each integer variable: the values of the others, and its own."""
    values = result.variant.values
    for index, (name, value) in enumerate(values):
        if value.removeprefix("-").isdecimal():
            yield (name, values[:index], values[index + 1 :]), int(value)
