"""A method for each command that calls a server."""

import math
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from os import PathLike
from typing import Any, Literal, Self, cast, overload

from offerkit import responses
from offerkit.client.errors import NoAnswerError, UnavailableError
from offerkit.client.one_off import one_off
from offerkit.client.patience import OUTLAST_RESTART, POLL_SECONDS, patiently
from offerkit.client.transport import Transport, path_step
from offerkit.client.wire import TIMEOUT
from offerkit.model.applications import ONE_OFF_LABEL
from offerkit.model.durations import parse_duration
from offerkit.model.errors import InputError, quote

# A name, a run's id, or an earlier answer about a run, which means exactly that run.
App = str | responses.Brief
Document = Mapping[str, Any]
FilePath = str | PathLike[str]

_PAGE = 1000


class Submitted(responses.BriefAccepted):
    """`created` is false if the same application was live already."""

    created: bool


def _locate(name: App, route: str = "") -> tuple[str, str | None]:
    """The path of a route about an application, and the `id` to send with it."""
    text, run_id = (name, None) if isinstance(name, str) else (name["name"], name["id"])
    return f"/v1/applications/{path_step(text)}{route}", run_id


def _text_of(name: App) -> str:
    return name if isinstance(name, str) else name["id"]


def _listed(texts: str | Iterable[str]) -> list[str]:
    return [texts] if isinstance(texts, str) else list(texts)


def _seconds(since: float | str | None) -> float | None:
    try:
        return parse_duration(since) if isinstance(since, str) else since
    except ValueError as error:
        raise InputError(f"since: {error}", "since") from None


class Client:
    """Calls an offerkit server, or whichever of several leads. Threads may share one.

    What is left out comes from `OFFERKIT_SERVER` and `OFFERKIT_TOKEN`, or else is that of a server
    that runs on this machine with its defaults.
    """

    def __init__(self, server: str | Sequence[str] | None = None, token: str | None = None) -> None:
        self._transport = Transport(server, token)

    def close(self) -> None:
        self._transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _call(self, method: str, path: str, body: object = None, **query: Any) -> Any:
        return self._transport.send(method, path, body, **query).json

    def _about(self, name: App, method: str, route: str, body: object = None, **query: Any) -> Any:
        path, run_id = _locate(name, route)
        return self._call(method, path, body, id=run_id, **query)

    def _pages(self, listed: str, limit: int | None, **query: Any) -> Any:
        """Joins the pages of a route, whose answers have their list under its own name."""

        def page(before: int | None, known: int) -> Any:
            most = _PAGE if limit is None else min(limit - known, _PAGE)
            return self._call("GET", f"/v1/{listed}", **query, limit=most, before=before)

        whole = page(None, 0)
        while whole["next"] is not None and len(whole[listed]) != limit:
            more = page(whole["next"], len(whole[listed]))
            whole[listed] += more[listed]
            whole["next"] = more["next"]
        return whole

    @overload
    def submit(self, workload: Document) -> Submitted: ...
    @overload
    def submit(self, workload: FilePath) -> list[Submitted]: ...
    def submit(self, workload: Document | FilePath) -> Submitted | list[Submitted]:
        """Submits one application, or each of a file's, after those that it waits for."""
        if isinstance(workload, str | PathLike):
            from offerkit.client.workloads import submit_file

            return list(submit_file(self, workload))
        if not isinstance(workload, Mapping):
            raise InputError("expected one application as a dict, or the path of a file")
        code, run, _ = self._transport.send("POST", "/v1/applications", dict(workload), brief=True)
        return cast(Submitted, {"warnings": [], **run, "created": code == 201})

    def dry_run(self, workload: Document | Sequence[Document] | FilePath) -> responses.DryRun:
        """Says where applications would go if they were submitted now, or why they would wait."""
        if isinstance(workload, str | PathLike):
            from offerkit.client.workloads import try_file

            return try_file(self, workload)
        listed = [workload] if isinstance(workload, Mapping) else workload
        body = {"applications": [dict(each) for each in listed]}
        return cast(responses.DryRun, {"warnings": []} | self._call("POST", "/v1/dry-run", body))

    def run(
        self,
        command: Sequence[str],
        *,
        gpu: float | str | None = None,
        cpu: float | str | None = None,
        memory: str | None = None,
        nodes: int = 1,
        image: str | None = None,
        queue: str | None = None,
        name: str | None = None,
        time: float | str | None = None,
        workdir: str | None = None,
        env: Mapping[str, str] | None = None,
        after: App | Iterable[App] = (),
    ) -> Submitted:
        """Submits one command, as `offerkit run --detach` does. A live `name` is refused."""
        awaited = [after] if isinstance(after, str | dict) else after
        document = one_off(
            command,
            {"gpu": gpu, "cpu": cpu, "memory": memory},
            nodes,
            list(map(_text_of, cast(Iterable[App], awaited))),
            {"name": name, "queue": queue},
            {"image": image, "max_runtime": time, "working_dir": workdir, "env": dict(env or {})},
        )
        with suppress(NoAnswerError):
            return self.submit(document)
        # Otherwise it might run with nobody knowing of it.
        label = f"{ONE_OFF_LABEL}={document['labels'][ONE_OFF_LABEL]}"

        def find_or_submit() -> Submitted:
            for run in self.applications(name=document["name"], label=label)["applications"]:
                return {**run, "warnings": [], "created": True}
            return self.submit(document)

        return patiently(find_or_submit)

    def applications(
        self,
        *,
        name: str | None = None,
        queue: str | None = None,
        owner: str | None = None,
        state: str | Iterable[str] = (),
        label: str | Iterable[str] = (),
        since: float | str | None = None,
        limit: int | None = None,
    ) -> responses.Page:
        """Lists runs, newest first. `since` leaves out those that ended longer ago."""
        query = {"name": name, "queue": queue, "owner": owner, "since": _seconds(since)}
        query_lists = {"state": _listed(state), "label": _listed(label)}
        return cast(responses.Page, self._pages("applications", limit, **query, **query_lists))

    @overload
    def status(
        self, name: App, *, brief: Literal[False] = False, state: str | Iterable[str] = ()
    ) -> responses.Status: ...
    @overload
    def status(self, name: App, *, brief: bool) -> responses.Brief: ...
    def status(
        self, name: App, *, brief: bool = False, state: str | Iterable[str] = ()
    ) -> responses.Brief:
        """A run with its executors, or those in any `state`; with `brief`, only their counts."""
        return cast(
            responses.Brief, self._about(name, "GET", "", brief=brief, state=_listed(state))
        )

    def wait(self, name: App, timeout: float | None = None) -> responses.Status:
        """Returns a run's status once it has ended, however it did. Raises `TimeoutError`.

        It keeps to the run that the name means at first, and bears with a missing server for five
        minutes.
        """
        deadline = math.inf if timeout is None else time.monotonic() + timeout

        def left() -> float:
            return deadline - time.monotonic()

        def look() -> responses.Status | None:
            nonlocal name
            name = self._about(name, "GET", "", brief=True, timeout=min(max(left(), 1), TIMEOUT))
            # A retry may come between the two.
            return whole if name["ended"] and (whole := self.status(name))["ended"] else None

        while True:
            try:
                if ended := patiently(look, min(left(), OUTLAST_RESTART)):
                    return ended
            except UnavailableError:
                if left() > 0:
                    raise
            if left() <= 0:
                raise TimeoutError(
                    f"{quote(_text_of(name))} was not seen to end within {timeout:g} s"
                )
            time.sleep(max(min(POLL_SECONDS, left()), 0))

    def explain(self, name: App) -> responses.Explanation:
        """Says why an application waits. A pod is NAME or NAMESPACE/NAME."""
        namespace = None
        if isinstance(name, str):
            namespace, _, name = name.rpartition("/")
        answer = self._about(name, "GET", "/explain", namespace=namespace or None)
        return cast(responses.Explanation, answer)

    def logs(
        self,
        name: App,
        group: str | None = None,
        index: int | None = None,
        *,
        attempt: int | None = None,
        tail: int | None = None,
    ) -> str:
        """The output so far of one executor: by default the first, in its latest attempt."""
        chunks = self.stream_logs(name, group, index, attempt=attempt, tail=tail, follow=False)
        return b"".join(chunks).decode(errors="replace")

    def stream_logs(
        self,
        name: App,
        group: str | None = None,
        index: int | None = None,
        *,
        attempt: int | None = None,
        tail: int | None = None,
        follow: bool = True,
    ) -> Iterator[bytes]:
        """The same as it comes, and with `follow` until the attempt ends."""
        path, run_id = _locate(name, "/logs")
        query = {"group": group, "index": index, "attempt": attempt, "tail": tail, "follow": follow}
        return self._transport.stream(path, None if follow else TIMEOUT, id=run_id, **query)

    def scale(
        self, name: App, group: str, count: int, *, remove: Iterable[int] = ()
    ) -> responses.Brief:
        """Sets the number of executors in a group. `remove` has the indexes to drop first."""
        body = {"group": group, "count": count, "remove": list(remove)}
        return cast(responses.Brief, self._about(name, "POST", "/scale", body, brief=True))

    def kill(self, name: App) -> responses.Brief:
        """Ends a run. One that has ended stays as it is."""
        return cast(responses.Brief, self._about(name, "DELETE", "", brief=True))

    def retry(self, name: App) -> responses.BriefRetried:
        """Has an ended run go on with the executors that did not finish."""
        return cast(responses.BriefRetried, self._about(name, "POST", "/retry", brief=True))

    def nodes(self) -> responses.Nodes:
        return cast(responses.Nodes, self._call("GET", "/v1/nodes"))

    def queues(self) -> responses.Queues:
        return cast(responses.Queues, self._call("GET", "/v1/queues"))

    def declines(self) -> responses.Declines:
        return cast(responses.Declines, self._call("GET", "/v1/declines"))

    def usage(
        self,
        *,
        since: float | str | None = None,
        by: Literal["queue", "owner", "application"] = "queue",
    ) -> responses.Usage:
        """GPU-hours and CPU-hours of the last `since`, or of all that is kept."""
        return cast(responses.Usage, self._call("GET", "/v1/usage", since=_seconds(since), by=by))

    def events(
        self,
        name: App | None = None,
        *,
        node: str | None = None,
        since: float | str | None = None,
        limit: int | None = None,
    ) -> responses.Events:
        """Lists events, newest first. A name means all its runs."""
        application = None if name is None else _text_of(name)
        query = {"application": application, "node": node, "since": _seconds(since)}
        return cast(responses.Events, self._pages("events", limit, **query))

    def _change_node(self, node: str, action: str) -> responses.NodeChange:
        path = f"/v1/nodes/{path_step(node)}/{action}"
        return cast(responses.NodeChange, self._call("POST", path))

    def cordon(self, node: str) -> responses.NodeChange:
        """Places nothing more on a node."""
        return self._change_node(node, "cordon")

    def uncordon(self, node: str) -> responses.NodeChange:
        """Undoes a cordon or a drain. `still_closed` says if something else keeps work off it."""
        return self._change_node(node, "uncordon")

    def drain(self, node: str) -> responses.NodeChange:
        """Cordons a node, and moves its executors without using their retries."""
        return self._change_node(node, "drain")

    def snapshot(self) -> responses.Snapshot:
        """The cluster, its running work and its queue, as the texts of files for `simulate`."""
        return cast(responses.Snapshot, self._call("GET", "/v1/snapshot"))

    def dashboard(self) -> str:
        """A new link that signs in to the dashboard."""
        answer = self._transport.send("POST", "/v1/sign-in-codes")
        return f"{answer.address}/#{answer.json['code']}"

    def teardown(self) -> responses.TornDown:
        """Kills every application, removes the Mesos framework, and stops the server."""
        return cast(responses.TornDown, self._call("POST", "/v1/teardown"))
