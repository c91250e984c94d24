"""What a soak has seen, written to a file as it goes."""

import statistics
import threading
import time
from collections import Counter, defaultdict


class Diary:
    def __init__(self, folder):
        self.folder, self.passed = folder, False
        self.counts, self.problems, self.seconds = Counter(), [], defaultdict(list)
        self._changed = threading.Condition()

    def say(self, text, file="progress"):
        """Each line has the time of day, as the servers' logs do."""
        now = time.time()
        with (self.folder / file).open("a") as out:
            out.write(
                f"{time.strftime('%T', time.localtime(now))}.{int(now % 1 * 1000):03} {text}\n"
            )

    def problem(self, text):
        """It fails the run, but only at the end, so that one run shows all that is wrong."""
        if text not in self.problems:
            self.problems.append(text)
            self.say(f"PROBLEM: {text}")

    def hiccup(self, text):
        self.count("hiccups of the lab")
        self.say(f"  the lab has a hiccup: {text}")

    def count(self, what):
        with self._changed:
            self.counts[what] += 1
            self._changed.notify_all()

    def await_next(self, what, seconds):
        """Says whether one more of these was counted in time."""
        with self._changed:
            before = self.counts[what]
            return self._changed.wait_for(lambda: self.counts[what] > before, seconds)

    def summary(self):
        lines = [f"{count:6} {what}" for what, count in sorted(self.counts.items())]
        for what, each in sorted(self.seconds.items()):
            spread = f"median {statistics.median(each):.1f} s, at most {max(each):.1f} s"
            lines.append(f"{len(each):6} {what}: {spread}")
        return "\n".join(lines)
