"""The taints of nodes and devices in cluster files."""

from offerkit.files.affinity import Effect
from offerkit.files.validation import Schema
from offerkit.model.fields import Text
from offerkit.model.selectors import Taint


class TaintEntry(Schema):
    key: Text
    value: Text = ""
    effect: Effect = "NoSchedule"

    def to_taint(self) -> Taint:
        return Taint(self.key, self.value, self.effect)
