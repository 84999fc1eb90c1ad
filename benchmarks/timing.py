"""Timing that the benchmarks share: contenders take turns, so that noise meets them alike."""

import statistics
import time
from collections.abc import Callable


def interleave(
    contenders: dict[str, Callable[[], object]],
    *,
    rounds: int = 15,
    calls: int = 1,
    clock: Callable[[], float] = time.process_time,
) -> dict[str, float]:
    """The median seconds that one call of each contender takes, after one call to warm up."""
    samples: dict[str, list[float]] = {name: [] for name in contenders}
    for function in contenders.values():
        function()
    for _ in range(rounds):
        for name, function in contenders.items():
            start = clock()
            for _ in range(calls):
                function()
            samples[name].append((clock() - start) / calls)
    return {name: statistics.median(times) for name, times in samples.items()}


def report(
    what: str, value: float, *, at_most: float | None = None, at_least: float | None = None
) -> None:
    """Print a figure beside its target."""
    if at_most is not None:
        target = f"at most {at_most:g}: {'met' if value <= at_most else 'MISSED'}"
    elif at_least is not None:
        target = f"at least {at_least:g}: {'met' if value >= at_least else 'MISSED'}"
    else:
        target = ""
    print(f"{what:<64}{value:>10.4g}  {target}")
