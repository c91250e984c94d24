from typing import get_args, get_type_hints

from msgspec import Struct

from offerkit import backend


def reached(hint, found):
    if isinstance(hint, type) and hint.__module__.startswith("offerkit.") and hint not in found:
        found.add(hint)
        if issubclass(hint, Struct):
            for inner in get_type_hints(hint).values():
                reached(inner, found)
    for inner in hint if isinstance(hint, list) else get_args(hint):
        reached(inner, found)
    return found


def test_the_backend_module_exports_every_type_that_it_reaches():
    found = set()
    for value in (getattr(backend, name) for name in backend.__all__):
        for item in vars(value).values() if isinstance(value, type) else [value]:
            if hasattr(item, "__code__"):
                reached(list(get_type_hints(item).values()), found)
        if not hasattr(value, "__code__"):
            reached(value, found)
    assert backend.Toleration in found
    assert {kind.__name__ for kind in found} - set(backend.__all__) == set()
