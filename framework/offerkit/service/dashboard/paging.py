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
        return cls(min(page, cls(1, total).pages), total)

    @property
    def pages(self) -> int:
        return max(-(-self.total // PAGE_SIZE), 1)

    @property
    def rows(self) -> slice:
        return slice((self.page - 1) * PAGE_SIZE, min(self.page * PAGE_SIZE, self.total))

    def document(self) -> dict[str, int]:
        rows = {"first": self.rows.start + 1, "last": self.rows.stop}
        return self._asdict() | rows | {"pages": self.pages}
