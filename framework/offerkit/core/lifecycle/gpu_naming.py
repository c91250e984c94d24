"""Giving a node and its GPUs every name that applications and queues may call them by."""

from functools import lru_cache

from msgspec.structs import replace

from offerkit.model.devices import Device, gpus_in
from offerkit.model.gpu_models import GpuModels, dashed
from offerkit.model.nodes import Node
from offerkit.model.queues import limited_models
from offerkit.model.resources import GPU
from offerkit.model.settings import Settings


class GpuNaming:
    def __init__(self, settings: Settings) -> None:
        self._names = lru_cache(1024)(GpuModels(settings.gpu_models).names)
        self._limited = {dashed(name): name for name in limited_models(settings.queues)}

    def apply(self, node: Node) -> Node:
        """The node with all its names. Its `gpu_model` becomes the first that a queue limits."""
        if not (node.gpu_model or node.devices):
            return node
        own = (node.gpu_model, *(name for each in _gpus(node) for name in each.models))
        if not (names := self._names(tuple(dict.fromkeys(own)))):
            return node
        # One label cannot speak for GPUs of several products.
        alike = len({each.models[:1] for each in gpus_in(node.devices)} - {()}) <= 1
        devices = tuple(self._named(each, node.gpu_model, alike) for each in node.devices)
        limited = [self._limited[name] for name in names if name in self._limited]
        names = tuple(dict.fromkeys([*names, *limited]))  # As the queues spell them.
        return replace(node, gpu_model=(limited or names)[0], gpu_names=names, devices=devices)

    def _named(self, device: Device, label: str, alike: bool) -> Device:
        if not _is_gpu(device):
            return device
        own = (*device.models, label) if alike or not device.models else device.models
        return replace(device, models=self._names(own))


def with_last_model(node: Node, before: Node) -> Node:
    """A node whose GPUs have vanished, as while a driver restarts, with the model that they had."""
    if node.gpu_model or node.resources.get(GPU):
        return node
    listed = (name for each in _gpus(before) for name in each.models)
    model = before.gpu_model or next(listed, "")
    return replace(node, gpu_model=model) if model else node


def _is_gpu(device: Device) -> bool:
    return bool(device.gpu) or GPU in device.selections


def _gpus(node: Node) -> list[Device]:
    """Its whole GPUs, or failing those its parts of GPUs."""
    return gpus_in(node.devices) or list(filter(_is_gpu, node.devices))
