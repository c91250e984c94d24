"""Nodes that list devices and pods that claim them, as the Kubernetes backend reports them."""

from msgspec.structs import replace

from offerkit.model.devices import Consumable, Device, DeviceClaim, DeviceRequest
from offerkit.model.shapes import make_shape
from tests.support.pods import pod
from tests.support.world import nodes

GI = 1 << 30


def gpu(name, *selections, memory=80, shareable=True, **fields):
    capacity = (Consumable("memory", memory * GI, step=1 << 20),)
    fields["attributes"] = tuple(fields.get("attributes", {}).items())
    return Device(
        name, ("gpu", *selections), 1000, capacity=capacity, shareable=shareable, **fields
    )


def gpus(count, **fields):
    return [gpu(f"gpu-{n}", **fields) for n in range(count)]


def listing(name, devices, counters=(), cpu=8, **fields):
    """One node, in a list."""
    whole = sum("gpu" in device.selections for device in devices)
    [node] = nodes(name, cpu=cpu, gpu=whole, **fields)
    return [replace(node, devices=tuple(devices), counters=counters)]


def request(selection="gpu", count=1, name=None, memory=None, **fields):
    capacity = (("memory", memory * GI),) if memory else ()
    return DeviceRequest(name or selection, selection, count, capacity, **fields)


def claim(*requests, name="c", **fields):
    """A list among the requests holds alternatives."""
    entries = tuple(tuple(each) if isinstance(each, list) else (each,) for each in requests)
    return DeviceClaim(name, entries, **fields)


def claiming(name, *claims, most=1, least=0, **fields):
    """A pod whose claims come to between `least` and `most` GPUs."""
    made = pod(name, claims=claims, claimed_gpu=round(most * 1000), **fields)
    shape = made.group.shape
    amounts = dict(shape.resources) | {"gpu": round(least * 1000)}
    return replace(made, group=replace(made.group, shape=make_shape(amounts, rules=shape.rules)))


def devices_of(world, name):
    """The node and the devices of a pod, by the cluster's own books."""
    task = world.cluster.tasks.get(world.cluster.bound.get(name))
    return task and (task.node, *sorted(grant.device for grant in task.grants))
