import msgspec
import pytest
from msgspec import Struct
from msgspec.structs import asdict

from offerkit.files.applications import ApplicationEntry
from offerkit.files.validation import validate
from offerkit.model.fingerprint import fingerprint_of
from tests.release.scene import EVERY_KEY

APPLICATION = validate(ApplicationEntry, EVERY_KEY).to_application()
KINDS = """Application Group Process Mount Shape Rules Requirement Preference Toleration Constraint
    Nearby Selector Spread"""


class Limits(Struct, frozen=True):
    most: int = 0


def grown(value, name, default, given):
    """As if the struct of that name had gained a field."""
    if isinstance(value, tuple):
        return tuple(grown(item, name, default, given) for item in value)
    if not isinstance(value, Struct):
        return value
    kind = type(value)
    fields = {key: grown(inner, name, default, given) for key, inner in asdict(value).items()}
    if kind.__name__ != name:
        return kind(**fields)
    return msgspec.defstruct(name, [("new", object, default)], bases=(kind,))(**fields, **given)


@pytest.mark.parametrize("name", KINDS.split())
def test_a_new_field_counts_only_when_it_is_not_at_its_default(name):
    before = fingerprint_of(APPLICATION)
    for default, equal, other in [
        (None, None, 0),
        (1.5, float("1.5"), None),
        ("any", "ANY".lower(), ""),
        ({}, {}, {"a": Limits()}),
        (Limits(), Limits(), Limits(1)),
    ]:
        assert fingerprint_of(grown(APPLICATION, name, default, {})) == before
        assert fingerprint_of(grown(APPLICATION, name, default, {"new": equal})) == before
        assert fingerprint_of(grown(APPLICATION, name, default, {"new": other})) != before
