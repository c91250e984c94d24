"""Agents as nodes: from the master's list where that may be read, and from offers otherwise."""

from collections.abc import Collection

from msgspec import Struct, field
from msgspec.structs import replace

from offerkit.model.events import Event, NodeChanged, NodeRemoved
from offerkit.model.nodes import HOSTNAME_LABEL, UNREACHABLE, Node
from offerkit.model.resources import GPU, MAX_DEVICES, MILLI
from offerkit_mesos.masters import Raw
from offerkit_mesos.resources import Entry, read_entries
from offerkit_mesos.settings import MesosSettings
from offerkit_mesos.totals import Totals, most
from offerkit_mesos.troubles import Troubles

Window = tuple[float, float | None]


class Agent(Struct):
    id: str
    address: str  # Of its HTTP API.
    hostname: str
    node: Node
    listed: bool = False
    totals: Totals = field(default_factory=Totals)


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


def _region(info: Raw) -> str | None:
    """Of a master or an agent."""
    name: str | None = info.get("domain", {}).get("fault_domain", {}).get("region", {}).get("name")
    return name


class Agents:
    def __init__(self, settings: MesosSettings) -> None:
        self._settings = settings
        self.by_id: dict[str, Agent] = {}
        self.by_name: dict[str, Agent] = {}
        self._told: dict[str, Node] = {}
        self._changed: set[str] = set()
        self.returned: set[str] = set()  # The ids of those that are back in touch.
        self._troubles = Troubles()
        self._region: str | None = None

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
        if agent.node.trouble and fields.get("trouble") == "":
            self.returned.add(agent.id)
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
        window = read_window(offer.get("unavailability"))
        self.change(agent, schedulable=True, trouble="", maintenance=window)
        return agent

    def see_offered(self, agent: Agent, entries: list[Entry]) -> None:
        agent.totals.see_offered(entries)
        self._count(agent)

    def see_master(self, info: Raw) -> None:
        self._region = _region(info)

    def _is_local(self, entry: Raw) -> bool:
        """Another region's agents are offered only to a framework that asks for them."""
        return _region(entry.get("agent_info", {})) in (None, self._region)

    def see_list(self, answer: Raw, in_use: Collection[str]) -> None:
        """A missing agent may only be unreachable, so its node stays while it has our tasks."""
        local = filter(self._is_local, answer.get("agents", ()))
        listed = sorted(local, key=lambda entry: entry.get("pid", ""))
        ids = {_id_of(entry) for entry in listed}
        for agent in [
            agent for agent in self.by_id.values() if agent.listed and agent.id not in ids
        ]:
            self.change(agent, schedulable=False, trouble=UNREACHABLE)
            if agent.node.name not in in_use:
                del self.by_id[agent.id], self.by_name[agent.node.name]
        for entry in listed:
            with self._troubles.reading(f"the agent {_id_of(entry)}"):
                self._see_listed(entry)

    def _see_listed(self, entry: Raw) -> None:
        """An agent that cannot be read stays as it was last seen."""
        info, address = entry["agent_info"], entry["pid"].rpartition("@")[2]
        entries = read_entries(entry.get("total_resources", ()))
        agent = self._meet(
            info["id"]["value"], info["hostname"], address, info.get("attributes", [])
        )
        agent.listed = True
        # An operator deactivates an agent. One that is inactive otherwise has lost its connection.
        active, closed = entry.get("active", False), entry.get("deactivated")
        trouble = "" if active or closed else UNREACHABLE
        self.change(agent, schedulable=active and not closed, trouble=trouble)
        agent.totals.see_listed(entries)
        self._count(agent)

    def _count(self, agent: Agent) -> None:
        """One launch draws on one role, so a node has the most that any of our roles can have."""
        resources, ports = most(map(agent.totals.of, self._settings.roles))
        parts = agent.totals.parts(self._settings.roles)
        # Each GPU needs a number of its own, whichever role has it.
        if gpus := sum(dict(part.resources).get(GPU, 0) for part in parts):
            resources[GPU] = min(gpus, MAX_DEVICES * MILLI)
        self.change(agent, resources=resources, ports=ports, parts=parts)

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
