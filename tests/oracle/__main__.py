"""Judges the core on a range of seeds, or with one seed, shows that scenario in full."""

from argparse import ArgumentParser

from tests.oracle import showing
from tests.oracle.families import FAMILIES, make
from tests.oracle.play import play
from tests.oracle.trials import DEADLINES, Tally
from tests.oracle.verdicts import WAITS, judge, right_outcome


def show(scenario):
    print(*showing.scenario_lines(scenario), sep="\n")
    right = right_outcome(scenario)
    print(f"the oracle: {right.outcome}{'; on the empty cluster' * (right.outcome == WAITS)}")
    if right.witness:
        print(*showing.witness_lines(scenario, right.witness), sep="\n", flush=True)
    seen = play(scenario)
    print("the core", *showing.seen_lines(seen), sep="\n")
    verdict = judge(scenario, seen, DEADLINES)
    wrongs = ["missed"] * verdict.missed + [f"{k}: {text}" for k, text in verdict.faults.items()]
    print("the verdict", *(wrongs or ["right"]), *sorted(verdict.notes), sep="\n  ")


def main():
    parser = ArgumentParser(prog="python -m tests.oracle", description=__doc__)
    parser.add_argument("family", choices=[*FAMILIES, "all"])
    parser.add_argument("first", type=int)
    parser.add_argument("last", type=int, nargs="?", help="inclusive")
    given = parser.parse_args()
    for family in FAMILIES if given.family == "all" else [given.family]:
        if given.last is None:
            show(make(family, given.first))
        else:
            print(Tally(family, range(given.first, given.last + 1)), flush=True)


if __name__ == "__main__":
    main()
