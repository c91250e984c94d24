"""Plays and judges a family's seeds, and adds up the verdicts."""

from collections import Counter, defaultdict
from traceback import format_exception_only

from tests.oracle.families import make
from tests.oracle.play import PLACES_WITHIN, PREEMPTS_WITHIN, play
from tests.oracle.verdicts import FITS, PREEMPTS, judge, right_outcome

DEADLINES = {FITS: PLACES_WITHIN, PREEMPTS: PREEMPTS_WITHIN}


def trial(scenario):
    try:
        seen = play(scenario)
    except Exception as error:
        verdict = right_outcome(scenario)
        verdict.missed = verdict.outcome in DEADLINES
        verdict.faults["error"] = "".join(format_exception_only(error))
        return verdict
    return judge(scenario, seen, DEADLINES)


class Tally:
    def __init__(self, family, seeds):
        self.family = family
        self.outcomes, self.notes = Counter(), Counter()
        self.misses, self.faults = defaultdict(list), defaultdict(list)  # Both hold seeds.
        for seed in seeds:
            verdict = trial(make(family, seed))
            self.outcomes[verdict.outcome] += 1
            self.notes.update(verdict.notes)
            if verdict.missed:
                self.misses[verdict.outcome].append(seed)
            for kind in verdict.faults:
                self.faults[kind].append(seed)

    def __str__(self):
        lines = [f"{self.family}: {_counts(self.outcomes)}"]
        for outcome in filter(self.outcomes.get, DEADLINES):
            cases, missed = self.outcomes[outcome], self.misses[outcome]
            started = cases - len(missed)
            line = f"{outcome}: {started} of {cases} started ({started / cases:.1%})"
            lines.append(line + (f"; missed {_seeds(missed)}" if missed else ""))
        lines += [f"{kind} ({len(s)}): {_seeds(s)}" for kind, s in sorted(self.faults.items())]
        if self.notes:
            lines.append(f"seen: {_counts(self.notes)}")
        return "\n  ".join(lines)


def _counts(counter):
    return ", ".join(f"{count} {name}" for name, count in sorted(counter.items()))


def _seeds(seeds):
    return " ".join(map(str, seeds))
