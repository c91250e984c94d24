"""The answers that are types of `offerkit.model`, as JSON has them.

They are derived when this is imported, so that there is no copy to keep up. A type checker cannot
follow that, and sees plain dicts and texts.
"""

from enum import StrEnum
from functools import cache, reduce
from operator import or_
from types import UnionType
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Union, get_args, get_origin

from msgspec import Struct
from msgspec.structs import fields

from offerkit.model import applications, explanations, journal, reasons, runs, selectors

if TYPE_CHECKING:
    Decline = dict[str, Any]
    Explanation = dict[str, Any]
    Taint = dict[str, str]
    ExecutorState = str
    EventCause = str
    EventKind = str
    RunState = str
    When = str
else:

    @cache
    def _as_json(kind):
        origin, parts = get_origin(kind), get_args(kind)
        if origin in (Union, UnionType):
            return reduce(or_, map(_as_json, parts))
        if origin is list or (origin is tuple and ... in parts):
            return list[_as_json(parts[0])]
        if isinstance(kind, type) and issubclass(kind, Struct):
            return TypedDict(kind.__name__, {f.encode_name: _as_json(f.type) for f in fields(kind)})
        if isinstance(kind, type) and issubclass(kind, StrEnum):
            return Literal[*map(str, kind)]
        return kind

    Decline = _as_json(reasons.Decline)
    Explanation = _as_json(explanations.Explanation)
    Taint = _as_json(selectors.Taint)
    ExecutorState = _as_json(runs.ExecutorState)
    EventCause = _as_json(journal.Cause)
    EventKind = _as_json(journal.Kind)
    RunState = _as_json(runs.RunState)
    When = _as_json(applications.When)
