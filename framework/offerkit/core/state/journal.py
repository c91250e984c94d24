"""The journal's entries of one step."""

from offerkit.model.journal import Cause, Entry, Kind, about
from offerkit.model.runs import Run


class Journal:
    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self._preempted: dict[tuple[str, Cause, str | None, str | None], Entry] = {}

    def add(self, entry: Entry) -> None:
        self.entries.append(entry)

    def add_preemption(
        self,
        victim: Run,
        node: str,
        now: float,
        cause: Cause,
        preemptor: Run | None = None,
        reason: str | None = None,
    ) -> None:
        """Counts one executor into the entry that its run has for this cause and preemptor."""
        key = (victim.id, cause, preemptor.id if preemptor else None, reason)
        if (entry := self._preempted.get(key)) is None:
            entry = about(victim, now, Kind.PREEMPTED, cause=cause, reason=reason)
            if preemptor:
                entry.preemptor, entry.preemptor_run = preemptor.application.name, preemptor.id
            self._preempted[key] = entry
            self.add(entry)
        entry.nodes.append(node)

    def take(self) -> list[Entry]:
        if not self.entries:
            return []
        for entry in self._preempted.values():
            entry.executors, entry.nodes = len(entry.nodes), sorted(set(entry.nodes))
        entries, self.entries, self._preempted = self.entries, [], {}
        return entries
