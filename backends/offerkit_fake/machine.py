"""One node of the fake cluster. Its arithmetic is its own, so it can catch the core's mistakes."""

from collections import Counter

from msgspec import Struct

from offerkit.model.commands import Launch
from offerkit.model.devices import Grant
from offerkit.model.nodes import Node
from offerkit.model.ports import Ranges, has_port, has_range, without_ports
from offerkit.model.resources import GPU, MILLI, PODS, Amounts, add_amounts
from offerkit.model.state import Taken
from offerkit_fake.devices import Devices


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
    grants: tuple[Grant, ...] = ()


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
        self.devices = Devices(node)
        self._device_use: Counter[int] = Counter()  # Of the GPUs that it only counts.

    def follow(self, node: Node) -> None:
        """Takes the node as it is now. Its resources change only with its devices."""
        before, self.node = self.node, node
        self.devices.follow(node)
        if node.devices != before.devices:
            self.free = dict(node.resources)
            for task in self.tasks.values():
                add_amounts(self.free, task.amounts, -1)
            self._count_listed_gpus()

    def resume(self, taken: Taken) -> None:
        """Gives foreign work what a state says that it has."""
        self.devices.holdings.update((holding.claim, holding) for holding in taken.holdings)
        self.add(Task("others", self.node.name, self._counted(taken.amounts), ports=taken.ports))

    def _counted(self, amounts: Amounts) -> dict[str, int]:
        """Listed GPUs are taken by grants alone."""
        counted = dict(amounts)
        if GPU in self.devices.served:
            counted.pop(GPU, None)
        return counted

    def task_for(self, launch: Launch) -> Task:
        shape = launch.group.shape
        amounts = self._counted(dict(shape.resources))
        if shape.rules.claimed_gpu:
            amounts.pop(GPU, None)  # It is only the least that its claims take.
        if PODS in self.node.resources:
            amounts.setdefault(PODS, 1)
        else:
            amounts.pop(PODS, None)  # The node has no limit on them.
        attempt = launch.attempt
        ports = tuple(port for _, port in attempt.ports)
        task = Task(attempt.id, self.node.name, amounts, attempt.gpus, ports)
        task.workload, task.grants = launch.workload, attempt.grants
        return task

    def mismatch(self, launch: Launch) -> str | None:
        """Why the launch is not given the devices that it asks for."""
        shape, grants = launch.group.shape, launch.attempt.grants
        if not (grants or shape.rules.claims or self.devices.served):
            return None
        return self.devices.mismatch(shape, grants)

    def has_gpus(self, task: Task) -> bool:
        """Whether the counted GPUs that the task names exist."""
        count = 0 if GPU in self.devices.served else self.node.resources.get(GPU, 0) // MILLI
        return all(device < count for device in task.gpus)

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
        if gpu % MILLI and self.node.whole_gpus:
            return "its GPUs cannot be shared"
        if not self.has_gpus(task):
            return f"GPU {max(task.gpus)} is not free"
        for device in task.gpus:
            if self._device_use[device] + min(gpu, MILLI) > MILLI:
                return f"GPU {device} is not free"
        if task.grants and (cause := self.devices.refusal(task.id, task.grants)):
            return cause
        if len(set(task.ports)) < len(task.ports):
            return "a port is listed twice"
        taken = [port for port in task.ports if not has_port(self.free_ports, port)]
        return f"port {taken[0]} is not free" if taken else None

    def add(self, task: Task) -> None:
        self.tasks[task.id] = task
        if task.grants:
            self.devices.add(task.id, task.grants)
        self._count(task, 1)

    def remove(self, task: Task) -> None:
        del self.tasks[task.id]
        if self.devices.holdings:
            self.devices.remove(task.id)
        self._count(task, -1)

    def _count(self, task: Task, sign: int) -> None:
        add_amounts(self.free, task.amounts, -sign)
        self._count_listed_gpus()
        for device in task.gpus:
            self._device_use[device] += sign * min(task.amounts.get(GPU, 0), MILLI)
        if task.ports:
            used = [port for other in self.tasks.values() for port in other.ports]
            self.free_ports = without_ports(self.node.ports, used)

    def _count_listed_gpus(self) -> None:
        if GPU in self.devices.served:
            self.free[GPU] = self.devices.free_gpu()
