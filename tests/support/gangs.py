"""A gang whose members find each other, for the backends that really run it."""

from tests.support.waiting import eventually
from tests.support.world import group


def members(runs, serve, call):
    """The head answers callers with its attempt's number, and the worker prints what it hears."""
    keep_calling = f"until {call} | grep attempt; do sleep 0.2; done; exec sleep 600"
    return (
        group("head", cpu=0.1, min=1, ports={"rpc": 0}, **runs(serve)),
        group("worker", cpu=0.1, min=1, **runs(keep_calling)),
    )


def heard(server, attempt):
    def look():
        query = {"group": "worker", "attempt": attempt}
        response = server.http.get("/v1/applications/g/logs", params=query)
        lines = response.text.splitlines() if response.is_success else ()
        return [line for line in lines if line.startswith("attempt")]

    return eventually(look, 60)


def histories(server):
    executors = server.until("g", "running", "running")
    return [[attempt["state"] for attempt in executor["attempts"]] for executor in executors]
