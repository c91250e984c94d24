"""Checks a server's answers against its own OpenAPI document."""

import re

from jsonschema import Draft202012Validator


def parts(value):
    """Every mapping within a document."""
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from parts(inner)


class Contract:
    """The document allows further keys, for later releases. This does not."""

    def __init__(self, document):
        self.components = document["components"]
        for schema in self.components["schemas"].values():
            if "properties" in schema:
                schema["additionalProperties"] = False
        self.operations = {
            (method.upper(), path): operation
            for path, operations in document["paths"].items()
            for method, operation in operations.items()
        }
        self.seen = set()

    def check(self, response):
        request, status = response.request, str(response.status_code)
        [route] = (
            (method, path)
            for method, path in self.operations
            if method == request.method
            and re.fullmatch(re.sub(r"{\w+}", "[^/]+", path), request.url.path)
        )
        kind = response.headers["content-type"].partition(";")[0]
        schema = self.operations[route]["responses"][status]["content"][kind]["schema"]
        assert schema, route
        response.read()
        body = response.json() if kind == "application/json" else response.text
        Draft202012Validator(schema | {"components": self.components}).validate(body)
        self.seen.add((route, response.status_code))
