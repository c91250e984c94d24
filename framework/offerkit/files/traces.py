"""Nodes and pods in the CSV format of Alibaba's 2023 GPU cluster trace."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from functools import lru_cache
from typing import TypeVar

from offerkit.files.limits import MAX_WORKLOAD_EXECUTORS
from offerkit.files.source import FilePath, mistake, read_text
from offerkit.files.values import read_name, read_node_name
from offerkit.model.applications import Application, Group, Process
from offerkit.model.durations import MAX_DURATION
from offerkit.model.errors import FieldError, quote
from offerkit.model.nodes import Node
from offerkit.model.resources import CPU, GPU, MAX_DEVICES, MEMORY, MILLI
from offerkit.model.shapes import Rules, Shape, make_shape

T = TypeVar("T")
Row = dict[str, str]

GROUP = "pod"
_NODE_COLUMNS = ("sn", "cpu_milli", "memory_mib", "gpu")
_POD_COLUMNS = ("name", "cpu_milli", "memory_mib", "num_gpu", "gpu_milli")
_OPTIONAL_COLUMNS = ("model", "gpu_spec", "creation_time", "deletion_time")
_NUMBER = re.compile(r"\d{1,20}(?:\.\d{0,20})?(?:[eE]\+?\d{1,2})?", re.A)


def read_nodes(path: FilePath) -> Iterator[tuple[int, Node]]:
    return _read(path, _NODE_COLUMNS, lambda row, place: _node(row))


def read_pods(path: FilePath) -> Iterator[tuple[int, Application]]:
    return _read(path, _POD_COLUMNS, _pod)


def _read(
    path: FilePath, required: Sequence[str], convert: Callable[[Row, int], T]
) -> Iterator[tuple[int, T]]:
    text = read_text(path)
    if text.count("\n") > 2 * MAX_WORKLOAD_EXECUTORS:
        raise mistake(path, None, f"over the limit of {MAX_WORKLOAD_EXECUTORS:,} rows")
    # Spreadsheets save with semicolons in many countries. No column's name has any of the three.
    delimiter = max(",;\t", key=text.lstrip().partition("\n")[0].count)
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    filled = ([cell.strip() for cell in cells] for cells in reader if any(map(str.strip, cells)))
    try:
        header = _header(next(filled, []), required)
        for place, cells in enumerate(filled):
            if any(cells[len(header) :]):
                raise ValueError(f"the row has {len(cells)} cells, and the header {len(header)}")
            # Spreadsheets leave out a row's empty last cells.
            row = dict(zip(header, cells + [""] * len(header), strict=False))
            yield reader.line_num, convert(row, place)
    except FieldError as error:
        raise mistake(path, reader.line_num, str(error), str(error.location[0])) from None
    except (ValueError, csv.Error) as error:
        raise mistake(path, reader.line_num or None, str(error)) from None


def _header(cells: list[str], required: Sequence[str]) -> list[str]:
    header = [cell.lower().replace(" ", "_") for cell in cells]
    if not header:
        raise ValueError("the file is empty")
    for name in (*required, *_OPTIONAL_COLUMNS):
        if header.count(name) > 1:
            raise ValueError(f"the column {name!r} is repeated")
    if missing := [name for name in required if name not in header]:
        raise ValueError(f"the header {quote(','.join(cells))} lacks {', '.join(missing)}")
    return header


def _number(row: Row, column: str, most: int) -> Decimal:
    text = row[column]
    if not _NUMBER.fullmatch(text):
        negative = text.startswith("-") and _NUMBER.fullmatch(text[1:])
        raise FieldError(f"{quote(text)} is {'negative' if negative else 'not a number'}", column)
    if Decimal(text) > most:
        raise FieldError(f"{text} is over the limit of {most:,}", column)
    return Decimal(text)


def _whole(row: Row, column: str, most: int = 2**40) -> int:
    number = _number(row, column, most)
    if number != int(number):
        raise FieldError(f"{number} is not a whole number", column)
    return int(number)


def _time(row: Row, column: str) -> float:
    return float(_number(row, column, MAX_DURATION))


def _node(row: Row) -> Node:
    if row["sn"].lower() in ("total", "sum"):
        raise FieldError("this looks like a row of totals, not a node; remove it", "sn")
    resources = {CPU: _whole(row, "cpu_milli"), MEMORY: _whole(row, "memory_mib") << 20}
    if gpus := _whole(row, "gpu", MAX_DEVICES):
        resources[GPU] = gpus * MILLI
    return Node(read_node_name(row["sn"]), resources, gpu_model=row.get("model", ""))


@lru_cache(4096)
def _shape(cpu: int, memory: int, gpu: int, spec: str) -> Shape:
    models = tuple(sorted({model.strip() for model in spec.split("|")} - {""}))
    return make_shape({CPU: cpu, MEMORY: memory, GPU: gpu}, rules=Rules(gpu_models=models))


def _pod(row: Row, place: int) -> Application:
    devices = _whole(row, "num_gpu", MAX_DEVICES)
    each = _whole(row, "gpu_milli", MILLI) if devices else 0
    if devices and (not each or (devices > 1 and each < MILLI)):
        raise FieldError(
            f"{each} does not suit num_gpu {devices}; only one GPU can be shared", "gpu_milli"
        )
    memory = _whole(row, "memory_mib") << 20
    shape = _shape(_whole(row, "cpu_milli"), memory, devices * each, row.get("gpu_spec", ""))
    created = _time(row, "creation_time") if "creation_time" in row else float(place)
    runs_for = _time(row, "deletion_time") - created if row.get("deletion_time") else None
    if runs_for is not None and runs_for < 0:
        raise FieldError("the pod is deleted before it is created", "deletion_time")
    group = Group(GROUP, shape, process=Process(runs_for=runs_for))
    return Application(read_name(row["name"]), (group,), submit_at=created)
