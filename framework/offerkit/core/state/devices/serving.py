"""Which nodes' devices can meet some needs, as a column that follows the nodes' changes."""

from collections.abc import Callable, Hashable

import numpy as np
from numpy.typing import NDArray

from offerkit.core.state.devices.needs import DeviceNeeds, has_alternatives
from offerkit.core.state.devices.search import first_way
from offerkit.core.state.devices.stock import Stock
from offerkit.model.resources import MILLI

# For each row, how dear its first way is, or `UNMET`. Each alternative that is passed over counts
# as a thousand. Where there are none, it is the thousandths of a GPU that the way takes.
Ranks = NDArray[np.int64]

UNMET = -1

_NEEDS_KEPT = 256


class Serving:
    """A row is searched when it is asked about and its stamp has changed."""

    def __init__(self, stamps: NDArray[np.int64], stock_of: Callable[[int], Stock | None]) -> None:
        self._stamps = stamps
        self._stock_of = stock_of
        self._known: dict[DeviceNeeds, tuple[Ranks, NDArray[np.int64]]] = {}

    def ranks(self, needs: DeviceNeeds, among: NDArray[np.bool_]) -> Ranks:
        """It is right for the rows `among`. Do not change or keep it."""
        size = len(self._stamps)
        ranks, stamps = self._known.pop(needs, None) or (np.zeros(size, int), np.full(size, -1))
        if len(self._known) >= _NEEDS_KEPT:
            del self._known[next(iter(self._known))]
        self._known[needs] = ranks, stamps
        changed = (among & (stamps != self._stamps)).nonzero()[0]
        alike: dict[Hashable, int] = {}
        ranks[changed] = [_rank(self._stock_of(row), needs, alike) for row in changed.tolist()]
        stamps[changed] = self._stamps[changed]
        return ranks


def _rank(stock: Stock | None, needs: DeviceNeeds, alike: dict[Hashable, int]) -> int:
    if stock is None:
        return UNMET if needs.claims else 0
    joins = (claim.shared and claim.name in stock.shared for claim in needs.claims)
    if (key := (stock.signature(), *joins)) not in alike:
        if (way := first_way(stock, needs)) is None:
            alike[key] = UNMET
        elif has_alternatives(needs.claims):
            alike[key] = way.rank * MILLI
        else:
            alike[key] = sum(grant.gpu for grant in way.grants)
    return alike[key]
