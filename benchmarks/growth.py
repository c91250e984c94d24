"""How the core's CPU time grows when a hard load and its cluster grow tenfold.

Only `Core.step` is timed. The peer is the same load at the small size.
"""

import argparse
from statistics import mean, median

from benchmarks.core import alone
from benchmarks.figures import spread
from benchmarks.growth_loads import LOADS
from benchmarks.growth_rig import Rig, TooSlowError
from offerkit.service.interpreter import tune_interpreter

TARGET = 15


def run(load, size, limit):
    """The load's CPU-seconds in the core, and whether it reached its end within the limit."""
    rig = Rig(limit)
    try:
        load(rig, size)
    except TooSlowError:
        return rig.core.seconds, False
    assert not rig.cluster.unfit
    return rig.core.seconds, True


def warm_run(name, factor, limit):
    load, size, _ = LOADS[name]
    run(load, size, limit)  # First calls cost more, which would flatter the ratio.
    tune_interpreter()
    # The small size is repeated, so that both meet the machine's changes of speed for as long.
    seconds, ended = zip(
        *(run(load, factor * size, limit) for _ in range(10 // factor)), strict=True
    )
    return mean(seconds), all(ended)


def measure(name, runs, limit):
    pairs = [[alone(warm_run, name, factor, limit) for factor in (1, 10)] for _ in range(runs)]
    small, large = ([seconds for seconds, _ in side] for side in zip(*pairs, strict=True))
    ratios = [after / before for before, after in zip(small, large, strict=True)]
    ended = all(ended for pair in pairs for _, ended in pair)
    over = "" if ended else "over "
    verdict = "missed" if median(ratios) > TARGET else "met" if ended else "not known"

    def show(values, style):
        return spread(values, style) if runs > 1 else format(values[0], style)

    _, size, unit = LOADS[name]
    return (
        f"{name}, {size:,} to {10 * size:,} {unit}: {show(small, '.3f')} s to "
        f"{over}{show(large, '.2f')} s, {over}{show(ratios, '.1f')} times; "
        f"target {TARGET}, {verdict}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(LOADS)}")
    parser.add_argument("--once", action="store_true", help="one run instead of three")
    parser.add_argument(
        "--limit", type=float, default=60, help="CPU-seconds after which a run stops (default: 60)"
    )
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in LOADS]:
        parser.error(f"no load is named {unknown[0]}; choose from {', '.join(LOADS)}")
    for name in arguments.names or LOADS:
        print(measure(name, 1 if arguments.once else 3, arguments.limit), flush=True)


if __name__ == "__main__":
    main()
