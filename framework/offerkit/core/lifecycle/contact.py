"""Whether the backend is connected, and which attempts it has yet to confirm."""

from collections.abc import Iterable

from offerkit.model.runs import Attempt


class Contact:
    def __init__(self) -> None:
        self.connected = False
        self.in_doubt: dict[str, float] = {}  # Since when no status has confirmed each.
        self.unreconciled: set[str] = set()  # No status since connecting; placing waits for these.

    @property
    def ready(self) -> bool:
        return self.connected and not self.unreconciled

    def is_stale(self, attempt: str) -> bool:
        """Whether it may have ended while nobody was listening."""
        return not self.connected or attempt in self.unreconciled

    def connect(self, attempts: Iterable[str], now: float) -> None:
        self.connected = True
        self.in_doubt = dict.fromkeys(attempts, now)
        self.unreconciled = set(self.in_doubt)

    def disconnect(self) -> None:
        self.connected = False

    def expect(self, attempts: Iterable[Attempt], now: float) -> None:
        """Puts new launches in doubt until their first status."""
        for attempt in attempts:
            self.in_doubt[attempt.id] = now

    def doubt(self, attempt: str, now: float) -> None:
        """Records that an attempt is neither confirmed nor ended. Placing does not wait for it."""
        self.unreconciled.discard(attempt)
        self.in_doubt.setdefault(attempt, now)

    def confirm(self, attempts: Iterable[Attempt]) -> None:
        for attempt in attempts:
            if self.unreconciled:
                self.unreconciled.discard(attempt.id)
            self.in_doubt.pop(attempt.id, None)

    def stop_waiting(self, excused: float) -> None:
        """Lets placing go on without the missing statuses. `excused` seconds count as no wait."""
        self.unreconciled.clear()
        if excused:
            self.in_doubt = {attempt: since + excused for attempt, since in self.in_doubt.items()}
