"""One node of the fake cluster. Its arithmetic is its own, so it can catch the core's mistakes."""

from msgspec import Struct

from offerkit.model.commands import Launch
from offerkit.model.nodes import Node
from offerkit.model.ports import Ranges, has_port, has_range, without_ports
from offerkit.model.resources import GPU, MILLI, PODS, Amounts, add_amounts


class Task(Struct, gc=False):
    """An executor that runs, or outside work that takes room."""

    id: str
    node: str
    amounts: dict[str, int]
    gpus: tuple[int, ...] = ()
    ports: tuple[int, ...] = ()
    ends_at: float | None = None
    exit_code: int = 0
    workload: str | None = None


def covers(amounts: Amounts, ports: Ranges, wanted: Amounts, wanted_ports: Ranges) -> bool:
    return all(amounts.get(name, 0) >= amount for name, amount in wanted.items() if amount) and all(
        has_range(ports, low, high) for low, high in wanted_ports
    )


class Machine:
    def __init__(self, node: Node) -> None:
        self.node = node
        self.tasks: dict[str, Task] = {}
        self.free = dict(node.resources)
        self.free_ports = node.ports
        self._device_use = [0] * (node.resources.get(GPU, 0) // MILLI)

    def task_for(self, launch: Launch) -> Task:
        amounts = dict(launch.group.shape.resources)
        if PODS in self.node.resources:
            amounts.setdefault(PODS, 1)
        else:
            amounts.pop(PODS, None)  # The node has no limit on them.
        attempt = launch.attempt
        ports = tuple(port for _, port in attempt.ports)
        return Task(
            attempt.id, self.node.name, amounts, attempt.gpus, ports, workload=launch.workload
        )

    def refusal(self, task: Task) -> str | None:
        """Why the task cannot run here."""
        if task.id in self.tasks:
            return "it runs already"
        for name, amount in task.amounts.items():
            if self.free.get(name, 0) < amount:
                return f"out of {name}"
        gpu = task.amounts.get(GPU, 0)
        if len(set(task.gpus)) != -(-gpu // MILLI):
            return "the devices do not match the GPUs asked for"
        for device in task.gpus:
            if (
                device >= len(self._device_use)
                or self._device_use[device] + min(gpu, MILLI) > MILLI
            ):
                return f"GPU {device} is not free"
        if len(set(task.ports)) < len(task.ports):
            return "a port is listed twice"
        taken = [port for port in task.ports if not has_port(self.free_ports, port)]
        return f"port {taken[0]} is not free" if taken else None

    def add(self, task: Task) -> None:
        self.tasks[task.id] = task
        self._count(task, 1)

    def remove(self, task: Task) -> None:
        del self.tasks[task.id]
        self._count(task, -1)

    def _count(self, task: Task, sign: int) -> None:
        add_amounts(self.free, task.amounts, -sign)
        for device in task.gpus:
            self._device_use[device] += sign * min(task.amounts[GPU], MILLI)
        if task.ports:
            used = [port for other in self.tasks.values() for port in other.ports]
            self.free_ports = without_ports(self.node.ports, used)
