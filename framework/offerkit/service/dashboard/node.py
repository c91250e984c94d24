"""The page of one node."""

from collections.abc import Iterator
from typing import Any

from offerkit.core.scheduler import ClusterView, NodeView, WorkView
from offerkit.model.durations import time_left, time_since
from offerkit.model.explanations import counted
from offerkit.model.nodes import NOT_READY, UNREACHABLE, Node
from offerkit.model.phrases import gpus_first, say_use, show_devices, show_node_state, show_share
from offerkit.model.resources import GPU, MILLI, say_amount, show_amount
from offerkit.service.gpu_use import lanes
from offerkit.service.health import is_unhealthy
from offerkit.service.nodes import describe_node, describe_reservations

Data = dict[str, Any]

_TROUBLES = {
    NOT_READY: "The cluster says that it is not ready, so it takes no work.",
    UNREACHABLE: "The cluster is out of touch with it. It takes no work, and what is listed as "
    "running here is only what was last known.",
}
_EFFECTS = {
    "NoSchedule": "only work that tolerates it starts here",
    "PreferNoSchedule": "work that does not tolerate it goes elsewhere if it can",
    "NoExecute": "only work that tolerates it starts or stays here",
}


def reservation_rows(view: ClusterView, now: float) -> list[Data]:
    """With the room that is kept for preemptors."""
    kept = [each._asdict() | {"node": node, "kept": True} for node, each in view.nominated.items()]
    # Room that is free by an old offer may since have gone to others.
    at_once = "now, if still on offer" if view.offered_at else "now"
    return [
        each
        | {"since": time_since(each["start"], now) if "start" in each else None}
        | {"free": _within(each["met_by"], now, at_once)}
        for each in describe_reservations(view) + kept
    ]


def _within(end: float | None, now: float, at_once: str = "now") -> str:
    return "unknown" if end is None else time_left(end, now) or at_once


def node_page(view: ClusterView, detail: NodeView, node: Node, now: float) -> Data:
    described = describe_node(view, node.name)
    held = [each for each in reservation_rows(view, now) if each["node"] == node.name]
    reservation = next((each for each in held if "kept" not in each), None)
    reasons = (*_closures(described, detail, now), *_taints(node))
    offered_at = view.offered_at.get(node.name)
    work = sorted(detail.work, key=lambda each: (each.run.name, each.group, each.number))
    return {
        "name": node.name,
        "state": show_node_state(described, now),
        "open": described["schedulable"] and not described["set_aside_until"],
        "reasons": [{"kind": kind, "text": text} for kind, text in reasons],
        "maintenance": node.maintenance,
        "reserved": reservation
        and detail.reserved_for
        and reservation | {"run": detail.reserved_for._asdict()},
        "nominated": [each._asdict() for each in detail.nominated_for],
        "kept_free": next((each["free"] for each in held if "kept" in each), None),
        "resources": list(_resources(described, view.others(node), bool(detail.nominated_for))),
        "offered": None if offered_at is None else time_since(offered_at, now),
        "others_known": view.others(node) is not None,
        "others_pods": [
            f"{counted(count, 'pod')} of namespace {namespace}"
            for namespace, count in sorted(detail.others_by_namespace.items())
        ],
        "given_up": detail.given_up,
        "work": [_work(each, now, detail.healthy_after) for each in work],
        "devices": _listed(described, detail, work) or _counted(view, node, work),
        "listed": bool(node.devices),
        "host": node.host,
        "gpu_model": described["gpu_model"],
        "labels": node.labels,
    }


def _closures(described: Data, detail: NodeView, now: float) -> Iterator[tuple[str, str]]:
    if trouble := described["trouble"]:
        yield trouble, _TROUBLES[trouble]
    if cordon := detail.cordon:
        moved = ", and its executors are moved away" * cordon.drain
        text = f"An admin has closed it{moved}. `offerkit uncordon` opens it."
        yield "drained" if cordon.drain else "cordoned", text
    if detail.cordoned_by_cluster:
        yield "cordoned", "The cluster itself has cordoned it, so it has to be opened there."
    start, end = described["maintenance"] or (0, 0)
    if end is None or end > now:
        begins = f"begins in {left}" if (left := time_left(start, now)) else "has begun"
        ends = f"ends in {time_left(end, now)}" if end else "has no end"
        effect = "is still open" if described["schedulable"] else "is closed"
        yield "maintenance", f"Its window {begins}, and {ends}. The node {effect}."
    if left := time_left(described["set_aside_until"], now):
        yield "set aside", f"Executors kept failing here, so it is avoided for another {left}."


def _taints(node: Node) -> Iterator[tuple[str, str]]:
    places = [("", node.taints), *((f" on {each.id}", each.taints) for each in node.devices)]
    for where, taints in places:
        for taint in taints:
            name = f"{taint.key}{'=' * bool(taint.value)}{taint.value}:{taint.effect}"
            yield "tainted", f"{name}{where}: {_EFFECTS.get(taint.effect, 'it bars no work')}."


def _resources(described: Data, others: dict[str, int] | None, keeps: bool) -> Iterator[Data]:
    """GPUs have their parts counted in, as in `offerkit nodes`. What is not known is left out."""
    amounts = {
        name: {
            "allocated": described["allocated"][name],
            "others": others and others[name],
            "free": described["free"][name],
            "total": total,
        }
        for name, total in described["resources"].items()
    }
    if described["counted_gpu"]["total"]:
        amounts[GPU] = described["counted_gpu"]
    for name in sorted(amounts, key=gpus_first):
        known = {key: n for key, n in amounts[name].items() if n is not None}
        if "others" not in known:
            del known["free"]
        elif keeps:
            taken = known["allocated"] + known["others"]
            known["kept"] = known["total"] - taken - max(known["free"], 0)
        yield {"name": name} | {key: show_amount(name, max(n, 0)) for key, n in known.items()}


def _work(each: WorkView, now: float, healthy_after: float) -> Data:
    placed = {"gpus": each.gpus, "devices": each.devices, "gpu": each.amounts.get(GPU, 0)}
    remarks = [each.stopping and f"stopping: {each.stopping}", "in lent room" * each.borrowed]
    return {
        "run": each.run._asdict(),
        "executor": f"{each.group}/{each.number}",
        "pod": each.pod,
        "state": each.state,
        "unhealthy": is_unhealthy(*each.records, now, healthy_after),
        "remark": "; ".join(filter(None, remarks)),
        "takes": say_use(each.amounts),
        "devices": show_devices(placed),
        "age": time_since(each.start, now),
        "ends": _within(each.ends_by, now),
    }


def _device(
    name: str, ours: int, others: int | None, users: list[WorkView], **more: object
) -> Data:
    def share(each: WorkView) -> str | None:
        gpu = each.amounts.get(GPU, 0)
        return say_amount(GPU, gpu) if 0 < gpu < MILLI and len(each.devices) <= 1 else None

    return more | {
        "name": name,
        "parts": (ours / MILLI, (others or 0) / MILLI),
        "ours": show_share(ours / MILLI),
        "others": None if others is None else show_share(others / MILLI),
        "users": [
            {"run": e.run._asdict(), "executor": f"{e.group}/{e.number}", "share": share(e)}
            for e in users
        ],
    }


def _listed(described: Data, detail: NodeView, work: list[WorkView]) -> list[Data]:
    taken = {each["id"]: each for each in described["devices"] if each["ours"] or each["others"]}
    split = {each["part_of"] for each in taken.values()}

    def remark(device: Data) -> str | None:
        if whole := device["part_of"]:
            return f"a part of {whole}" + ", which is taken" * (whole in taken)
        return "not free, as parts of it are taken" if device["id"] in split else None

    return [
        _device(
            device["id"],
            device["ours"],
            device["others"],
            [each for each in work if device["id"] in each.devices],
            model=device["model"] + " (shareable)" * device["shareable"],
            remark=remark(device),
            claims=detail.others_claims.get(device["id"], []),
        )
        for device in described["devices"]
    ]


def _counted(view: ClusterView, node: Node, work: list[WorkView]) -> list[Data]:
    ours, theirs = lanes(view, node)
    others = [None] * len(ours) if view.others(node) is None else theirs
    return [
        _device(f"GPU {n}", ours[n], others[n], [e for e in work if n in e.gpus], claims=[])
        for n in range(node.resources.get(GPU, 0) // MILLI)
    ]
