"""The values that cluster and workload files share: names, maps of text, and resources."""

import re
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

from offerkit.model.errors import FieldError, quote
from offerkit.model.fields import QUANTITY, SCALAR, Parsed, as_text, map_of, read_amount, read_map
from offerkit.model.resources import GPU

LONGEST_NAME = 63  # Of this alphabet, as much as a Kubernetes label can hold.
_NAME = re.compile(r"[A-Za-z0-9](?:[A-Za-z0-9._-]*[A-Za-z0-9])?")


def read_name(value: object, longest: int = LONGEST_NAME) -> str:
    name = as_text(value)
    if len(name) > longest or not _NAME.fullmatch(name):
        raise ValueError(
            f"{quote(name)} is not a name: use up to {longest} letters, digits, '-', '_' and '.', "
            "with a letter or digit at both ends"
        )
    return name


def read_node_name(value: object) -> str:
    return read_name(value, longest=253)


class Resources(NamedTuple):
    amounts: dict[str, int]
    gpu_vendor: str | None  # Where GPUs were spelt as `nvidia.com/gpu`.


def read_resources(value: Any, check_gpu: Callable[[int], None]) -> Resources:
    amounts = read_map(value, read_amount)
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
