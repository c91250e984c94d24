"""The master's events as the core's, and the core's commands as calls. The caller locks."""

from typing import NamedTuple

from offerkit.model.commands import (
    Accept,
    Acknowledge,
    Command,
    DeclineOffers,
    Kill,
    Launch,
    Reconcile,
    Revive,
    RevivePools,
    Suppress,
    SuppressPools,
    TearDown,
)
from offerkit.model.errors import InputError, quote
from offerkit.model.events import Connected, Disconnected, Event, ExecutorChanged, OfferRescinded
from offerkit.model.nodes import UNREACHABLE, Offer
from offerkit.model.resources import PODS
from offerkit.model.runs import ON_NODE, ExecutorState
from offerkit_mesos import tasks
from offerkit_mesos.agents import Agent, Agents, read_window
from offerkit_mesos.exits import blaming_folder
from offerkit_mesos.masters import Raw
from offerkit_mesos.reboots import Reboots
from offerkit_mesos.resources import Entry, read_entries, take, total
from offerkit_mesos.settings import MesosSettings
from offerkit_mesos.troubles import Troubles

Call = tuple[str, Raw | None]

_RECONCILE_BATCH = 1000
_REFUSE_UNREADABLE = 60.0
# A list of tasks has no end of its own, so a question about no task follows it. With an agent's
# id, that is answered even by a master that still waits for its agents.
_END_OF_LIST = {"value": "offerkit-end-of-list"}


class _Held(NamedTuple):
    agent: Agent
    entries: list[Entry]


def _ids(offers: tuple[str, ...] | list[str]) -> list[Raw]:
    return [{"value": offer} for offer in offers]


class Translator:
    def __init__(self, settings: MesosSettings, instance: str) -> None:
        self._settings = settings
        self._instance = instance
        self.agents = Agents(settings)
        self.live: dict[str, str | None] = {}  # Each task's agent, where it is known.
        self.calls: list[Call] = []
        self._held: dict[str, _Held] = {}
        self._by_agent: dict[str, dict[str, _Held]] = {}
        self._in_folder: set[str] = set()  # Live tasks that have a `working_dir`.
        self._events: list[Event] = []
        self._listing = False
        self._troubles = Troubles()
        self._reboots = Reboots()

    def connect(self) -> None:
        """Has the core told of the connection, together with every task that the master knows.

        The core then asks only about the others, and the master does not list them all twice.
        """
        self.tell(Connected())
        self._listing = True
        self.reconcile([])
        last = {"task_id": _END_OF_LIST, "agent_id": _END_OF_LIST}
        self.calls.append(("RECONCILE", {"tasks": [last]}))

    def disconnect(self, reason: str, fatal: bool = False) -> None:
        self.tell(Disconnected(reason, fatal))
        self._listing = False

    def take_events(self) -> list[Event]:
        if self._listing:
            return []
        events, self._events = self._events, []
        return [*self.agents.events(), *events]

    def tell(self, event: Event) -> None:
        self._events.append(event)

    def void_offers(self) -> None:
        self._held, self._by_agent = {}, {}

    def nodes_in_use(self) -> set[str]:
        agents = self.agents.by_id
        return {agents[agent].node.name for agent in self.live.values() if agent in agents}

    def on_event(self, event: Raw) -> None:
        """An update that cannot be read is not acknowledged, so its agent keeps it."""
        with self._troubles.reading(f"an event of the type {event['type']}"):
            self._on_event(event)

    def _on_event(self, event: Raw) -> None:
        body = event.get(event["type"].lower(), {})
        match event["type"]:
            case "OFFERS":
                for offer in body.get("offers", ()):
                    self._hold_or_decline(offer)
            case "RESCIND":
                if held := self._release(body["offer_id"]["value"]):
                    self.tell(OfferRescinded(held.agent.node.name, body["offer_id"]["value"]))
            case "INVERSE_OFFERS":
                self._on_inverse_offers(body.get("inverse_offers", ()))
            case "UPDATE" if body["status"]["task_id"] == _END_OF_LIST:
                self._listing = False
            case "UPDATE":
                status = body["status"]
                news = self._reboots.excuse(status, tasks.read_news(status))
                self._on_news(news, status.get("agent_id", {}).get("value"))
            case "FAILURE" if "executor_id" not in body:
                if agent := self.agents.by_id.get(body["agent_id"]["value"]):
                    self.agents.change(agent, schedulable=False, trouble=UNREACHABLE)

    def _hold_or_decline(self, raw: Raw) -> None:
        """An offer that cannot be read goes back, or other frameworks would lose it too."""
        with self._troubles.reading(f"the offers of {quote(raw.get('hostname'))}"):
            self._on_offer(raw)
        if raw["id"]["value"] not in self._held:
            self._decline([raw["id"]["value"]], _REFUSE_UNREADABLE)

    def _on_offer(self, raw: Raw) -> None:
        pool, entries = raw["allocation_info"]["role"], read_entries(raw.get("resources", ()))
        agent, offer_id = self.agents.see_offer(raw), raw["id"]["value"]
        held = _Held(agent, entries)
        others = self._by_agent.setdefault(agent.id, {})
        self._held[offer_id] = others[offer_id] = held
        self.agents.see_offered(agent, [e for other in others.values() for e in other.entries])
        self.tell(Offer(offer_id, agent.node.name, *total(held.entries), pool=pool))

    def _release(self, offer: str) -> _Held | None:
        if held := self._held.pop(offer, None):
            del self._by_agent[held.agent.id][offer]
        return held

    def _on_inverse_offers(self, offers: list[Raw]) -> None:
        """They are accepted, since the core clears a node when its window begins."""
        for offer in offers:
            if agent := self.agents.by_id.get(offer.get("agent_id", {}).get("value")):
                self.agents.change(agent, maintenance=read_window(offer["unavailability"]))
            self.calls.append(("ACCEPT_INVERSE_OFFERS", {"inverse_offer_ids": [offer["id"]]}))

    def _on_news(self, news: ExecutorChanged, agent: str | None = None) -> None:
        known = self.agents.by_id.get(self.live.get(news.attempt) or "")
        if news.state in ON_NODE or (news.unlisted and known and not known.node.schedulable):
            self.live[news.attempt] = agent or self.live.get(news.attempt)
        else:
            self.live.pop(news.attempt, None)
            if news.attempt in self._in_folder:
                self._in_folder.remove(news.attempt)
                news = blaming_folder(news)
        self.tell(news)

    def on_command(self, command: Command) -> None:
        match command:
            case Accept():
                self._accept(command)
            case DeclineOffers(offers=offers, refuse_for=seconds):
                self._decline([offer for offer in offers if self._release(offer)], seconds)
            case Kill(attempt, grace_period):
                body = {
                    "task_id": {"value": attempt},
                    "kill_policy": tasks.kill_policy(grace_period),
                }
                self.calls.append(("KILL", body))
            case Acknowledge(receipt):
                self.calls.append(("ACKNOWLEDGE", tasks.acknowledgement(receipt)))
            case Reconcile(attempts):
                self.reconcile(list(attempts))
            case RevivePools(pools):
                self.calls.append(("REVIVE", {"roles": list(pools)}))
            case SuppressPools(pools):
                self.calls.append(("SUPPRESS", {"roles": list(pools)}))
            case Revive() | Suppress() | TearDown():
                self.calls.append((type(command).__name__.upper(), None))

    def reconcile(self, attempts: list[str]) -> None:
        """With no attempts, it asks for every task that the master knows."""
        for first in range(0, len(attempts) or 1, _RECONCILE_BATCH):
            listed = [
                {"task_id": {"value": task}} for task in attempts[first : first + _RECONCILE_BATCH]
            ]
            self.calls.append(("RECONCILE", {"tasks": listed}))

    def reconcile_returned(self) -> None:
        """A new master says nothing of the tasks that an agent brings back in time."""
        returned, self.agents.returned = self.agents.returned, set()
        if returned and (found := [task for task, at in self.live.items() if at in returned]):
            self.reconcile(found)

    def _decline(self, offers: list[str], seconds: float) -> None:
        if offers:
            body = {"offer_ids": _ids(offers), "filters": {"refuse_seconds": seconds}}
            self.calls.append(("DECLINE", body))

    def _accept(self, accept: Accept) -> None:
        held = {offer: found for offer in accept.offers if (found := self._release(offer))}
        entries = [entry for found in held.values() for entry in found.entries]
        try:
            if len(held) < len(accept.offers):
                raise ValueError("offer rescinded")
            agent = held[accept.offers[0]].agent
            made = (self._make_task(launch, agent, entries) for launch in accept.launches)
            infos = [info for info in made if info]
        except Exception as error:  # Whatever is wrong with a launch, the backend goes on.
            self._decline(list(held), 0)
            for launch in accept.launches:
                self.tell(ExecutorChanged(launch.attempt.id, ExecutorState.LOST, reason=str(error)))
            return
        if not infos:
            self._decline(list(held), 0)
            return
        self.live.update((info["task_id"]["value"], agent.id) for info in infos)
        operation = {"type": "LAUNCH", "launch": {"task_infos": infos}}
        # Without a filter, the rest of the offer would be withheld for 5 s.
        body = {
            "offer_ids": _ids(accept.offers),
            "operations": [operation],
            "filters": {"refuse_seconds": 0},
        }
        self.calls.append(("ACCEPT", body))

    def _make_task(self, launch: Launch, agent: Agent, entries: list[Entry]) -> Raw | None:
        """One that the settings have ceased to allow fails, and leaves the others alone."""
        amounts = dict(launch.group.shape.resources)
        if PODS not in agent.node.resources:  # It has no limit there, and is not offered.
            amounts.pop(PODS, None)
        pieces = take(entries, amounts, (port for _, port in launch.attempt.ports))
        try:
            task = tasks.make_task(launch, agent.id, pieces, self._settings, self._instance)
        except InputError as error:
            self.tell(ExecutorChanged(launch.attempt.id, ExecutorState.FAILED, reason=str(error)))
            return None
        if launch.group.process.working_dir:
            self._in_folder.add(launch.attempt.id)
        return task

    def accept_refused(self, body: Raw, reason: str) -> None:
        """The master could not read the call. Only a user's own block can have caused that."""
        self._decline([offer["value"] for offer in body["offer_ids"]], 0)
        for info in body["operations"][0]["launch"]["task_infos"]:
            suspect = "container" in info or info["command"]["uris"]
            state = ExecutorState.FAILED if suspect else ExecutorState.LOST
            self._on_news(ExecutorChanged(info["task_id"]["value"], state, reason=reason[:500]))
