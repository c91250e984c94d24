"""Trimming a live application to what a workload file can spell.

A pod, or a run from before a limit, may carry what the reader refuses. A snapshot's state keeps
all of it, so only an application that someone edits in the workload file goes without.
"""

from functools import lru_cache
from itertools import islice

from msgspec.structs import replace

from offerkit.files.applications import ApplicationEntry
from offerkit.files.validation import validate
from offerkit.files.writing import application_document
from offerkit.model.applications import MAX_EXECUTORS, Application, Group
from offerkit.model.durations import MAX_DURATION
from offerkit.model.errors import InputError
from offerkit.model.pod_rules import MAX_LABELS
from offerkit.model.resources import PODS
from offerkit.model.shapes import Shape, make_shape

_LEAST = make_shape({PODS: 1})


@lru_cache(256)
def _reads_back(*shapes: Shape) -> bool:
    groups = tuple(Group(str(number), shape) for number, shape in enumerate(shapes))
    try:
        validate(ApplicationEntry, application_document(Application("a", groups)))
    except InputError:
        return False
    return True


def _spellable_shape(shape: Shape) -> Shape:
    whole = shape if shape.resources else replace(shape, resources=_LEAST.resources)
    return next(filter(_reads_back, (whole, Shape(whole.resources))), _LEAST)


def spellable(application: Application) -> Application:
    """The application without the rules, and failing that the resources, that would be refused."""
    shapes = [_spellable_shape(group.shape) for group in application.groups]
    if not _reads_back(*shapes):
        bare = [Shape(shape.resources) for shape in shapes]
        shapes = bare if _reads_back(*bare) else [_LEAST] * len(shapes)
    groups, room = [], MAX_EXECUTORS
    for group, shape in zip(application.groups, shapes, strict=True):
        count, grace_period = min(group.count, room), min(group.grace_period, MAX_DURATION)
        room -= count
        groups.append(replace(group, shape=shape, count=count, grace_period=grace_period))
    return replace(
        application,
        groups=tuple(groups),
        queue=application.queue.replace("\0", ""),
        labels=dict(islice(application.labels.items(), MAX_LABELS)),
    )
