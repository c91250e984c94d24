"""The policy that the settings name, with what it has learnt."""

from offerkit.core.filter.pipeline import Pipeline
from offerkit.core.score.kept_costs import KeptCosts
from offerkit.core.score.leftover import Leftover
from offerkit.core.score.neighbours import Neighbours
from offerkit.core.score.policy import Policy
from offerkit.core.score.preferences import Preferences
from offerkit.core.score.usable_gpu.policy import UsableGpu
from offerkit.core.state.cluster import ClusterState
from offerkit.model.state import State


class Scorer:
    def __init__(self, cluster: ClusterState, filters: Pipeline) -> None:
        self._cluster = cluster
        self._filters = filters
        self._settings = cluster.settings.scoring
        self.policy = self._make_policy()
        self.kept_costs = KeptCosts(cluster, filters)
        self.preferences = Preferences(cluster.table)
        self.neighbours = Neighbours(cluster)

    def _make_policy(self) -> Policy:
        cluster = self._cluster
        if self._settings.policy == "usable-gpu":
            return UsableGpu(cluster.table, self._filters, cluster.histogram)
        return Leftover(cluster.table, self._settings)

    def follow_settings(self) -> None:
        """Starts a new policy if its settings have changed."""
        if self._settings != self._cluster.settings.scoring:
            self._settings = self._cluster.settings.scoring
            self.policy = self._make_policy()

    def dump(self, state: State) -> None:
        histogram = self._cluster.histogram
        state.mix, state.seen = list(histogram.counts.items()), histogram.seen
        if isinstance(self.policy, UsableGpu):
            state.fit = self.policy.export()

    def load(self, state: State) -> None:
        """Where the state has no histogram, the one that the live runs have given stands."""
        if state.seen:
            histogram = self._cluster.histogram
            histogram.counts, histogram.seen = dict(state.mix), state.seen
        if isinstance(self.policy, UsableGpu):
            self.policy.adopt(state.fit)
