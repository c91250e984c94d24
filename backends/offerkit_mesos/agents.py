"""Agents as nodes: from the master's list where that may be read, and from offers otherwise."""

from collections.abc import Collection

from msgspec import Struct
from msgspec.structs import replace

from offerkit.model.events import Event, NodeChanged, NodeRemoved
from offerkit.model.nodes import HOSTNAME_LABEL, Node
from offerkit.model.ports import Ranges, merge_ranges
from offerkit.model.resources import Amounts
from offerkit_mesos.masters import Raw
from offerkit_mesos.resources import Entry, read_entries, total
from offerkit_mesos.settings import MesosSettings
from offerkit_mesos.troubles import Troubles

Window = tuple[float, float | None]


class Agent(Struct):
    id: str
    address: str  # Of its HTTP API.
    hostname: str
    node: Node
    listed: bool = False


def read_window(unavailability: Raw | None) -> Window | None:
    if not unavailability:
        return None
    start, length = (
        int(unavailability["start"]["nanoseconds"]) / 1e9,
        unavailability.get("duration"),
    )
    return (start, start + int(length["nanoseconds"]) / 1e9 if length else None)


def _label(attribute: Raw) -> str:
    """Spelt as on an agent's command line, from which constraints read its type."""
    match attribute["type"]:
        case "SCALAR":
            return f"{attribute['scalar']['value']:.3f}".rstrip("0").rstrip(".")
        case "RANGES":
            spans = attribute["ranges"].get("range", ())
            return "[" + ",".join(f"{span['begin']}-{span['end']}" for span in spans) + "]"
        case "SET":
            return "{" + ",".join(attribute["set"].get("item", ())) + "}"
    return str(attribute["text"]["value"])


def _id_of(entry: Raw) -> str:
    return str(entry.get("agent_info", {}).get("id", {}).get("value"))


def _most(node: Node, amounts: Amounts, ports: Ranges) -> Node:
    larger = {
        name: amount for name, amount in amounts.items() if amount > node.resources.get(name, 0)
    }
    return replace(node, resources=node.resources | larger, ports=merge_ranges(node.ports + ports))


class Agents:
    def __init__(self, settings: MesosSettings) -> None:
        self._settings = settings
        self.by_id: dict[str, Agent] = {}
        self.by_name: dict[str, Agent] = {}
        self._told: dict[str, Node] = {}
        self._changed: set[str] = set()
        self._troubles = Troubles()

    def events(self) -> list[Event]:
        events: list[Event] = []
        names, self._changed = self._changed, set()
        for name in sorted(names):
            if name not in self.by_name:
                events += [NodeRemoved(name)] if self._told.pop(name, None) else []
            elif (node := self.by_name[name].node) != self._told.get(name):
                self._told[name] = node
                events.append(NodeChanged(node))
        return events

    def change(self, agent: Agent, **fields: object) -> None:
        agent.node = replace(agent.node, **fields)
        self._changed.add(agent.node.name)

    def _meet(self, agent_id: str, hostname: str, address: str, attributes: list[Raw]) -> Agent:
        given = {attribute["name"]: _label(attribute) for attribute in attributes}
        agent = self.by_id.get(agent_id)
        if agent is None:
            # An agent that comes back with a new id keeps its name. Two on one host need two.
            other = self.by_name.get(hostname)
            name = (
                f"{hostname}-{address.rpartition(':')[2]}"
                if other and other.address != address and other.node.schedulable
                else hostname
            )
            if former := self.by_name.get(name):
                del self.by_id[former.id]
            agent = self.by_id[agent_id] = self.by_name[name] = Agent(
                agent_id, address, hostname, Node(name, {})
            )
        agent.address = address
        labels = {HOSTNAME_LABEL: agent.node.name} | given
        model = labels.get(self._settings.gpu_model_attribute, "")
        self.change(agent, labels=labels, gpu_model=model, host=address.rpartition(":")[0])
        return agent

    def see_offer(self, offer: Raw) -> Agent:
        at = offer["url"]["address"]
        address = f"{at.get('ip') or at['hostname']}:{at['port']}"
        agent = self._meet(
            offer["agent_id"]["value"], offer["hostname"], address, offer.get("attributes", [])
        )
        self.change(agent, schedulable=True, maintenance=read_window(offer.get("unavailability")))
        return agent

    def see_at_least(self, agent: Agent, amounts: Amounts, ports: Ranges) -> None:
        """Without the master's list, a node's total is the most that was ever seen of it."""
        if not agent.listed:
            agent.node = _most(agent.node, amounts, ports)

    def see_list(self, answer: Raw, in_use: Collection[str]) -> None:
        """A missing agent may only be unreachable, so its node stays while it has our tasks."""
        listed = sorted(answer.get("agents", ()), key=lambda entry: entry.get("pid", ""))
        ids = {_id_of(entry) for entry in listed}
        for agent in [
            agent for agent in self.by_id.values() if agent.listed and agent.id not in ids
        ]:
            self.change(agent, schedulable=False)
            if agent.node.name not in in_use:
                del self.by_id[agent.id], self.by_name[agent.node.name]
        for entry in listed:
            with self._troubles.reading(f"the agent {_id_of(entry)}"):
                self._see_listed(entry)

    def _see_listed(self, entry: Raw) -> None:
        """An agent that cannot be read stays as it was last seen."""
        info, address = entry["agent_info"], entry["pid"].rpartition("@")[2]
        usable = self._usable(read_entries(entry.get("total_resources", ())))
        agent = self._meet(
            info["id"]["value"], info["hostname"], address, info.get("attributes", [])
        )
        agent.listed = True
        active = entry.get("active", False) and not entry.get("deactivated")
        self.change(agent, resources=usable.resources, ports=usable.ports, schedulable=active)

    def _usable(self, entries: list[Entry]) -> Node:
        """One launch draws on one role, so it is the most that any of our roles can have."""
        most = Node("", {})
        for role in self._settings.roles:
            own = [e for e in entries if e.role in ("*", role) or role.startswith(f"{e.role}/")]
            most = _most(most, *total(own))
        return most

    def see_schedule(self, answer: Raw) -> None:
        windows = {
            machine.get("hostname", "").lower() or machine.get("ip"): read_window(
                window["unavailability"]
            )
            for window in answer.get("schedule", {}).get("windows", ())
            for machine in window.get("machine_ids", ())
        }
        for agent in self.by_id.values():
            self.change(
                agent,
                maintenance=windows.get(agent.hostname.lower()) or windows.get(agent.node.host),
            )
