"""Every write to the lab's nodes, pods and claims, in order, whatever befalls the API server."""

import json
from base64 import b64decode, b64encode
from contextlib import suppress

import httpx

_KINDS = {"minions": "nodes", "pods": "pods", "resourceclaims": "claims"}  # By etcd's name.
_RANGE = {"key": b"/registry/minions/", "range_end": b"/registry/resourceclaims0"}


class History:
    def __init__(self, lab):
        """The lab must have been started with `--json`."""
        self._http = httpx.Client(base_url=f"http://127.0.0.1:{lab.port + 1}", trust_env=False)
        self._next = 1

    def writes(self):
        """Yields the kind, the name and the object, or `None` if it is deleted, until a silence."""
        wanted = {key: b64encode(value).decode() for key, value in _RANGE.items()}
        body = {"create_request": wanted | {"start_revision": self._next}}
        with (
            suppress(httpx.TransportError),
            self._http.stream("POST", "/v3/watch", json=body) as response,
        ):
            for line in response.raise_for_status().iter_lines():
                result = json.loads(line)["result"]
                assert not result.get("canceled"), f"the history has a gap: {result}"
                for event in result.get("events", ()):
                    entry = event["kv"]
                    self._next = int(entry["mod_revision"]) + 1
                    _, _, kind, *_, name = b64decode(entry["key"]).decode().split("/")
                    if kind in _KINDS:
                        yield _KINDS[kind], name, _read(entry) if "value" in entry else None


def _read(entry):
    made = json.loads(b64decode(entry["value"]))
    made["metadata"]["resourceVersion"] = entry["mod_revision"]
    return made
