"""Reads the cluster once through offerkit's backend, for a core that is stepped by hand."""

from offerkit_kubernetes.backend import KubernetesBackend
from offerkit_kubernetes.settings import KubernetesSettings
from tests.support.probe import MemoryStore, Probe


def report(kube):
    backend = KubernetesBackend(KubernetesSettings(kubeconfig=str(kube.lab.shipped)))
    events = Probe(backend, MemoryStore()).events
    backend.stop()
    return events, backend.capabilities
