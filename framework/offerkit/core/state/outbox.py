"""What one step produces for its driver to store and to send."""

from collections.abc import Sequence

from offerkit.core.state.journal import Journal
from offerkit.model.commands import Command
from offerkit.model.state import Note, NoteField, NoteValue, Record
from offerkit.model.usage import Meter


class Outbox:
    def __init__(self) -> None:
        self.commands: list[Command] = []
        self.waits: list[float] = []  # Seconds, for each executor that got its first place.
        self.meter = Meter()
        self.journal = Journal()
        self._records: dict[int, Record] = {}
        self._notes: dict[tuple[str, str], Note] = {}

    def record(self, record: Record) -> None:
        """Has a record stored, as it is when the step ends."""
        self._records[id(record)] = record

    def record_all(self, records: Sequence[Record]) -> None:
        known = self._records
        for record in records:
            known[id(record)] = record

    def note(self, field: NoteField, key: str, value: NoteValue | None) -> None:
        """Has one entry of a map in `State` stored, or with `None` deleted."""
        self._notes[field, key] = Note(field, key, value)

    @property
    def has_records(self) -> bool:
        return bool(self._records)

    def take(self) -> tuple[list[Record], list[Note], list[Command], list[float]]:
        records = [*self._records.values(), *self.meter.take(), *self.journal.take()]
        notes = list(self._notes.values())
        commands, waits = self.commands, self.waits
        self._records, self._notes, self.commands, self.waits = {}, {}, [], []
        return records, notes, commands, waits
