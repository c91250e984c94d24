"""How often each GPU shape has been asked for."""

from collections import Counter

from offerkit.model.resources import GPU
from offerkit.model.shapes import Shape

_MOST_SHAPES = 1024
_HALVE_AT = 100_000  # Executors. Halving the counts lets it follow a change of work.


class ShapeHistogram:
    def __init__(self) -> None:
        self.counts: dict[Shape, float] = {}
        self.seen = 0  # Executors, with or without GPUs.

    def add(self, shape: Shape, executors: int) -> None:
        earlier, self.seen = self.seen, self.seen + executors
        if earlier // _HALVE_AT != self.seen // _HALVE_AT:
            self.counts = {known: count / 2 for known, count in self.counts.items()}
        if executors and GPU in dict(shape.resources):
            if len(self.counts) >= _MOST_SHAPES and shape not in self.counts:
                self.counts = dict(Counter(self.counts).most_common(_MOST_SHAPES // 2))
            self.counts[shape] = self.counts.get(shape, 0) + executors
