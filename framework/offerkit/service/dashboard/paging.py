"""Cutting a list into numbered pages."""

from typing import NamedTuple

PAGE_SIZE = 50


class Window(NamedTuple):
    """One page of `total` rows."""

    page: int  # From 1.
    total: int

    @classmethod
    def at(cls, page: int, total: int) -> "Window":
        """The last page stands in for those beyond it, since a list shrinks under its reader."""
        return cls(max(min(page, -(-total // PAGE_SIZE)), 1), total)

    @property
    def rows(self) -> slice:
        return slice((self.page - 1) * PAGE_SIZE, min(self.page * PAGE_SIZE, self.total))

    def document(self) -> dict[str, int]:
        return self._asdict() | {"first": self.rows.start + 1, "last": self.rows.stop}
