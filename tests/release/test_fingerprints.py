"""The fingerprints that the server stores, which tell a resubmission from a clash."""

import re
import sqlite3
from contextlib import closing

from tests.release.pinning import check
from tests.release.scene import EVERY_KEY, SETTINGS
from tests.support.commands import CONFIG
from tests.support.world import app_document


def test_submissions_keep_their_fingerprints(servers):
    server = servers("--backend", "fake", "--cluster", CONFIG / "cluster.yaml", **SETTINGS).start()
    documents = [
        EVERY_KEY,
        app_document("fewest-keys", cpu=1),
        # These two defaults count when they are spelt out, as `offerkit submit` does.
        app_document("queue-spelt-out", cpu=1, queue="default"),
        app_document("vendor-spelt-out", cpu=1, gpu_vendor="nvidia.com"),
    ]
    for document in documents:
        server.http.post("/v1/applications", json=document).raise_for_status()
    server.run("submit", server.write("w.yaml", EVERY_KEY | {"name": "by-command"}))
    server.stop()
    with closing(sqlite3.connect(server.state / "state.db")) as database:
        dump = "\n".join(database.iterdump())
    found = re.findall(r'"application":\{"name":"([\w-]+)".*"fingerprint":"(\w+)"', dump)
    check("fingerprints", dict(found))
