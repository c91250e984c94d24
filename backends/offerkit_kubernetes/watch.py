"""Following one kind of object: list, then watch, and list again when the watch cannot resume."""

import logging
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, NamedTuple

import tenacity

from offerkit_kubernetes.absence import Absence
from offerkit_kubernetes.api import NO_ANSWER, Api, ApiError, Raw
from offerkit_kubernetes.decoding import cause_of, decode
from offerkit_kubernetes.response import Response

log = logging.getLogger(__name__)

_PAGE = 1000
# Bookmarks are not promised, so only the end of a watch shows that its connection is alive.
_WATCH_SECONDS = 60
_SILENCE = 90
_GONE = 410
_CATCH_UP_SECONDS = 3  # After which it lists instead.


class Kind(NamedTuple):
    path: str
    digest: Callable[[Raw], Any]  # Keeps only what is needed, or `None` for nothing.
    # Takes digests by key, with `None` for one that is deleted; and whether they are all there is.
    apply: Callable[[dict[str, Any], bool], None]
    # What is safe to take an object for when `digest` raises. It also gets the cause.
    fail_safe: Callable[[Raw, str], Any]
    by_uid: bool = False  # Otherwise the key is `namespace/name`, or the name.
    optional: bool = False  # The cluster may not serve it, or may not let us read it.
    # Takes the status with which it is refused, in place of `apply` with nothing.
    if_absent: Callable[[int], None] | None = None


def as_absent(raw: Raw, cause: str) -> None:
    """A `fail_safe`: whatever needs the object waits, as if it did not exist."""


def _name(raw: Raw) -> str:
    metadata = raw["metadata"]
    return "/".join(filter(None, [metadata.get("namespace"), metadata["name"]]))


def _key(kind: Kind, raw: Raw) -> str:
    return str(raw["metadata"]["uid"]) if kind.by_uid else _name(raw)


def _digest(kind: Kind, raw: Raw, unreadable: set[str]) -> Any:
    """Reads one object, so that it cannot stop the rest. `unreadable` has the keys logged."""
    try:
        digest = kind.digest(raw)
    except Exception as error:
        cause = cause_of(error)
        if (key := _key(kind, raw)) not in unreadable:
            unreadable.add(key)
            log.warning("cannot read %s in %s: %s", _name(raw), kind.path, cause)
        return kind.fail_safe(raw, cause)
    if unreadable:
        unreadable.discard(_key(kind, raw))
    return digest


def list_all(api: Api, kind: Kind, unreadable: set[str]) -> tuple[dict[str, Any], str]:
    """Page by page, so that few are held whole. The server makes each while the last is read."""
    digests: dict[str, Any] = {}
    for page in _pages(api, kind.path):
        for raw in page["items"] or ():
            digests[_key(kind, raw)] = _digest(kind, raw, unreadable)
    unreadable.intersection_update(digests)
    return digests, page["metadata"]["resourceVersion"]


def _pages(api: Api, path: str) -> Iterator[Raw]:
    def get(token: str | None) -> Raw:
        query: Raw = {"limit": _PAGE, "continue": token}
        return api.call("GET", path, timeout=120, **query)

    def get_into(future: Future[Raw], token: str) -> None:
        try:
            future.set_result(get(token))
        except Exception as error:
            future.set_exception(error)

    page = get(None)
    while token := page["metadata"].get("continue"):
        following = Future[Raw]()
        # An executor's thread would keep the process from exiting while the server is silent.
        threading.Thread(target=get_into, args=(following, token), daemon=True).start()
        yield page
        page = following.result()
    yield page


class CatchUp(NamedTuple):
    touch: Callable[[], str | None]  # Changes an object, if it can, and gives its new version.
    then: Callable[[], None]


class Watch:
    """`on_state` hears of the trouble that makes the view stale, or `None` once it is fresh."""

    def __init__(
        self,
        api: Api,
        kind: Kind,
        stopping: threading.Event,
        on_state: Callable[[str | None], None],
        between_batches: Callable[[], None] = lambda: None,
    ) -> None:
        self._api = api
        self._kind = kind
        self._stopping = stopping
        self._on_state = on_state
        self._between_batches = between_batches
        self._version: str | None = None
        self._fresh = False
        self._quiet = False  # Whether the last watch ran its course without a word.
        self._unreadable: set[str] = set()
        self._absence = Absence(api, kind.path)
        self._catch_up: CatchUp | None = None
        self._streaming: int | None = None  # Its thread, while that may be cut short.
        self._lock = threading.Lock()

    def catch_up(self, catch_up: CatchUp) -> None:
        """From another thread. `then` is called once all that has happened so far is applied."""
        with self._lock:
            self._catch_up = catch_up
            if self._streaming:  # Its connection may have stalled long ago.
                self._api.sockets.cut(self._streaming)
        if self._absence.absent:
            catch_up.then()

    def run(self) -> None:
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(ApiError),
            wait=tenacity.wait_random_exponential(0.2, max=5),
            stop=tenacity.stop_when_event_set(self._stopping),
            sleep=self._sleep,
        )
        with suppress(tenacity.RetryError):
            while not self._stopping.is_set():
                retrying(self._turn)

    def _sleep(self, seconds: float) -> None:
        self._stopping.wait(seconds)

    def _turn(self) -> None:
        status = self._absence.status
        if self._absence.lasts():
            if self._kind.if_absent and self._absence.status != status:
                self._kind.if_absent(self._absence.status)
            self._sleep(self._absence.pause())
            return
        try:
            self._follow()
        except ApiError as error:
            self._fresh = False
            if self._kind.optional and self._absence.begins(error, self._version is not None):
                self._version = None
                absent = self._kind.if_absent
                absent(error.status) if absent else self._kind.apply({}, True)
                self._on_state(None)
                if self._catch_up:
                    self._catch_up.then()
                self._sleep(self._absence.pause())
                return
            # After a restore of etcd, the version that we hold lies in the server's future.
            if error.status == _GONE or "Too large resource version" in str(error):
                self._version = None
            self._on_state(f"{self._kind.path}: {error}")
            raise

    def _follow(self) -> None:
        quiet, self._quiet, version = self._quiet, False, self._version
        if catch_up := self._catch_up:
            self._overtake(catch_up)
            return
        if self._fresh:
            try:
                self._watch_until_cut()
                self._quiet = self._version == version
                return
            except ApiError as error:
                # Without bookmarks, the version of an idle kind ages out though nothing is missed.
                if not (error.status == _GONE and quiet and self._version == version):
                    raise
                self._version = None
        if self._version is None:
            self._list()
        else:
            # A short watch either catches up or says that it cannot.
            self._watch(1)
        self._fresh = True
        self._on_state(None)

    def _list(self) -> None:
        digests, version = list_all(self._api, self._kind, self._unreadable)
        self._kind.apply(digests, True)
        self._version = version

    def _overtake(self, catch_up: CatchUp) -> None:
        """Watches up to a change that it makes now, or else lists."""
        goal, reached = catch_up.touch(), False
        if goal and self._version:
            with suppress(ApiError):
                reached = self._watch(_CATCH_UP_SECONDS, goal)
        if not reached:
            self._list()
        self._fresh, self._catch_up = True, None
        self._on_state(None)
        catch_up.then()

    def _watch_until_cut(self) -> None:
        with self._lock:
            if self._catch_up:
                return
            self._streaming = threading.get_ident()
        try:
            self._watch(_WATCH_SECONDS)
        except ApiError:
            if not self._catch_up:
                raise
        finally:
            with self._lock:
                self._streaming = None

    def _watch(self, seconds: int, goal: str | None = None) -> bool:
        """Says whether it has come to the version `goal`, at which it ends early."""
        query = {"resourceVersion": self._version, "timeoutSeconds": seconds}
        silence = seconds if goal else _SILENCE
        response = self._api.stream(
            self._kind.path, silence, watch="true", allowWatchBookmarks="true", **query
        )
        try:
            if self._streaming and self._catch_up:  # The cut came before the request.
                return False
            for events in _batches(response):
                if self._stopping.is_set():
                    break
                self._take(events)
                if goal and any(e["object"]["metadata"]["resourceVersion"] == goal for e in events):
                    return True
                self._between_batches()
            return False
        except OSError as error:
            raise ApiError(NO_ANSWER, f"the watch was dropped: {error}") from None
        finally:
            response.close()

    def _take(self, events: list[Raw]) -> None:
        """Applies them together, but for two changes to one object, of which each may matter."""
        kind, digests, version = self._kind, dict[str, Any](), self._version

        def flush() -> None:
            if digests:
                kind.apply(digests.copy(), False)
                digests.clear()
            self._version = version

        for event in events:
            raw = event["object"]
            if event["type"] == "ERROR":  # It comes with HTTP 200.
                flush()
                raise ApiError(raw.get("code", NO_ANSWER), raw.get("message", ""))
            if event["type"] != "BOOKMARK":
                if (key := _key(kind, raw)) in digests:
                    flush()
                # A deletion carries the last state, which may be the only word of how a pod ended.
                digests[key] = _digest(kind, raw, self._unreadable)
                if event["type"] == "DELETED":
                    flush()
                    digests[key] = None
                    self._unreadable.discard(key)
            version = raw["metadata"]["resourceVersion"]
        flush()


def _batches(response: Response) -> Iterator[list[Raw]]:
    rest = b""
    for pieces in response.batches():
        *lines, rest = b"".join([rest, *pieces]).split(b"\n")
        yield [decode(line) for line in lines if line]
