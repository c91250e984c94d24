"""Finding who a selector may match, and which selectors may match someone, without a scan."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Generic, TypeVar

from offerkit.model.neighbours import Identity, Selector

T = TypeVar("T", bound=Hashable)
Label = tuple[str, str]

_MOST_KEYS = 64  # Users choose the keys, and each indexed one costs every newcomer a little.


def _choices(selectors: Iterable[Selector]) -> list[list[Label]]:
    """Lists of labels. Whoever matches all the selectors has one label of each list."""
    items = (item for selector in selectors for item in selector.labels or ())
    return [[(i.key, value) for value in i.values] for i in items if i.operator == "In"]


class SelectorIndex(Generic[T]):
    """Things that have selectors, each filed under the rarest label that it requires."""

    def __init__(self) -> None:
        self._filed: dict[Label | None, dict[T, None]] = {}  # `None` has those that require none.
        self._under: dict[T, list[Label] | list[None]] = {}

    def add(self, item: T, selectors: Iterable[Selector]) -> None:
        def crowd(labels: list[Label]) -> int:
            return sum(len(self._filed.get(label, ())) for label in labels)

        self._under[item] = min(_choices(selectors), key=crowd, default=None) or [None]
        for label in self._under[item]:
            self._filed.setdefault(label, {})[item] = None

    def remove(self, item: T) -> None:
        for label in set(self._under.pop(item)):
            del self._filed[label][item]
            if not self._filed[label]:
                del self._filed[label]

    def candidates(self, identity: Identity) -> Iterator[T]:
        """Those that may select `identity`, each once."""
        for label in (None, *identity.labels):
            yield from self._filed.get(label, ())


class IdentityIndex(Generic[T]):
    """Things that have labels. A key is indexed from the first time that a selector requires it."""

    def __init__(self, everyone: Callable[[], Iterable[tuple[T, Identity]]]) -> None:
        self._everyone = everyone
        self.by_key: dict[str, dict[str, dict[T, None]]] = {}

    def add(self, item: T, identity: Identity) -> None:
        for key, value in identity.labels:
            if key in self.by_key:
                self.by_key[key].setdefault(value, {})[item] = None

    def remove(self, item: T, identity: Identity) -> None:
        for key, value in identity.labels:
            if (by_value := self.by_key.get(key)) is not None:
                del by_value[value][item]
                if not by_value[value]:
                    del by_value[value]

    def candidates(self, selectors: Iterable[Selector]) -> list[T]:
        """Those that may match all the selectors, each once."""
        choices = [list(map(self._having, set(labels))) for labels in _choices(selectors)[:4]]
        if not choices:
            return [item for item, _ in self._everyone()]
        fewest = min(choices, key=lambda groups: sum(map(len, groups)))
        return [item for group in fewest for item in group]

    def _having(self, label: Label) -> dict[T, None]:
        key, value = label
        if key not in self.by_key:
            if len(self.by_key) >= _MOST_KEYS:
                self.by_key.clear()
            by_value = self.by_key[key] = {}
            for item, identity in self._everyone():
                if (own := dict(identity.labels).get(key)) is not None:
                    by_value.setdefault(own, {})[item] = None
        return self.by_key[key].get(value, {})
