"""The values that cluster and workload files share: names, maps of text, and resources."""

import re
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

from offerkit.files.documents import with_blanks
from offerkit.files.validation import FieldError
from offerkit.model.errors import quote
from offerkit.model.fields import QUANTITY, SCALAR, Parsed, as_text
from offerkit.model.resources import CPU, GPU, MEMORY, parse_amount

_NAME = re.compile(r"[A-Za-z0-9](?:[A-Za-z0-9._-]*[A-Za-z0-9])?")
_RESOURCE = re.compile(r"[A-Za-z0-9][A-Za-z0-9._/-]{0,252}")
# Any other name is counted, so these would wait for ever for a resource that no node has.
_MISSPELT = {"cpus": CPU, "vcore": CPU, "cores": CPU, "gpus": GPU, "mem": MEMORY, "ram": MEMORY}
_MISSPELT |= {name: name for name in (CPU, MEMORY, GPU)}


def read_name(value: object, longest: int = 63) -> str:
    """63 characters of this alphabet are what a Kubernetes label can hold."""
    name = as_text(value)
    if len(name) > longest or not _NAME.fullmatch(name):
        raise ValueError(
            f"{quote(name)} is not a name: use up to {longest} letters, digits, '-', '_' and '.', "
            "with a letter or digit at both ends"
        )
    return name


def read_node_name(value: object) -> str:
    return read_name(value, longest=253)


def read_map(value: Any, read: Callable[[str, str], Any]) -> dict[str, Any]:
    """Reads a mapping of the user's own keys, and blames the key whose value is wrong."""
    if not isinstance(value, dict):
        raise ValueError("expected a mapping of keys to values")
    result = {}
    for key, item in with_blanks(value).items():
        try:
            if not as_text(key):
                raise ValueError("the key is empty")
            result[as_text(key)] = read(as_text(key), as_text(item))
        except ValueError as error:
            raise FieldError(str(error), str(key)) from None
    return result


def map_of(read: Callable[[str, str], Any], values: dict[str, Any]) -> Parsed:
    schema = {"type": "object", "additionalProperties": values}
    return Parsed(lambda value: read_map(value, read), schema)


class Resources(NamedTuple):
    amounts: dict[str, int]
    gpu_vendor: str | None  # Where GPUs were spelt as `nvidia.com/gpu`.


def _read_amount(name: str, text: str) -> int:
    meant = _MISSPELT.get(name.lower(), name)
    if meant != name:
        raise ValueError(f"unknown resource; did you mean {meant!r}?")
    if not _RESOURCE.fullmatch(name):
        raise ValueError("not a resource name")
    return parse_amount(GPU if name.endswith("/gpu") else name, text)


def read_resources(value: Any, check_gpu: Callable[[int], None]) -> Resources:
    amounts = read_map(value, _read_amount)
    keys = [name for name in amounts if name == GPU or name.endswith("/gpu")]
    if not keys:
        return Resources(amounts, None)
    if len(keys) > 1:
        raise FieldError(f"GPUs are already given as {keys[0]!r}", keys[1])
    amounts[GPU] = amounts.pop(keys[0])
    try:
        check_gpu(amounts[GPU])
    except ValueError as error:
        raise FieldError(str(error), keys[0]) from None
    return Resources(amounts, keys[0].removesuffix("/gpu") if keys[0] != GPU else None)


def resources_field(check_gpu: Callable[[int], None]) -> Parsed:
    schema = {"type": "object", "additionalProperties": QUANTITY}
    return Parsed(lambda value: read_resources(value, check_gpu), schema)


def one_vendor(resources: Resources, named: str | None) -> str | None:
    if named and resources.gpu_vendor and named != resources.gpu_vendor:
        raise FieldError(f"the resources name the vendor {resources.gpu_vendor!r}", "gpu_vendor")
    return named or resources.gpu_vendor


Name = Annotated[str, Parsed(read_name, {"type": "string", "pattern": f"^{_NAME.pattern}$"})]
NodeName = Annotated[str, Parsed(read_node_name, {"type": "string"})]
TextMap = Annotated[dict[str, str], map_of(lambda key, text: text, SCALAR)]
