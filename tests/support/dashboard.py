"""The data that a server gives its dashboard, and what the commands print of the same."""

from offerkit.service.dashboard.node_map import Tile


def page(server, kind, name):
    return server.get(f"/v1/overview/{kind}", name=name)


def tiles(server):
    return {each[0]: Tile(*each) for each in server.get("/v1/overview")["nodes"]}


def notices(server):
    return {n["kind"]: n["text"] for n in server.get("/v1/overview/server")["server"]["notices"]}


def gpus(server, name):
    """Ours, others' and the free ones, as the node's page has them."""
    row = next(iter(page(server, "node", name).get("resources", ())), {})
    return tuple(row.get(key) for key in ("allocated", "others", "free"))


def printed(server, *command):
    """Each line after its first word, with single spaces."""
    rows = (line.split() for line in server.run(*command).stdout.splitlines())
    return {row[0]: " ".join(row[1:]) for row in rows if row}
