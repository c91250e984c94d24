"""How near queues that always have work come to their weights, over eight days."""

import argparse
import random
from collections import Counter, defaultdict
from statistics import median

from tests.support.shares import shares_of_gpu_hours

WEIGHTS = ((1, 1), (1, 3), (1, 2, 7), (1, 1, 2))
GPUS = (1, 2, 4, 8, 8, 16, 32, 64)
HOURS = (2, 4, 6, 12, 24)
TARGET = 5


def trial(seed):
    """The largest job's part of the cluster, and the points by which the worst queue is off."""
    dice = random.Random(seed)
    nodes, weights = dice.choice((4, 8, 16)), dice.choice(WEIGHTS)
    sizes = [gpus for gpus in GPUS if nodes // 8 <= gpus <= 8 * nodes]
    jobs = [(dice.choice(sizes), dice.choice(HOURS)) for _ in weights]
    shares = shares_of_gpu_hours(nodes, weights, jobs, dice.choice((0, 0.5)), seed)
    wanted = (100 * weight / sum(weights) for weight in weights)
    off = max(abs(share - each) for share, each in zip(shares, wanted, strict=True))
    return max(gpus for gpus, _ in jobs) / (8 * nodes), off


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=240)
    by_part = defaultdict(list)
    for part, off in map(trial, range(parser.parse_args().trials)):
        by_part[max(part, 1 / 8)].append(off)
    for part, offs in sorted(by_part.items()):
        met = Counter(off <= TARGET for off in offs)[True]
        print(
            f"largest job up to {part:.1%} of the cluster: {met} of {len(offs)} within {TARGET} "
            f"points; median {median(offs):.1f}, worst {max(offs):.1f}"
        )


if __name__ == "__main__":
    main()
