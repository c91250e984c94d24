"""Requests made up from the OpenAPI document: mostly within it, and partly not."""

import json
import random
from collections import Counter
from urllib.parse import quote

import pytest

from tests.support.world import app_document

pytestmark = pytest.mark.both_stores

JUNK = [
    *(None, True, 0, -1, 3, 1.5, 2**31, 2**63, 10**30, 1e308, float("nan"), [], {}, [[]], [None]),
    *(
        "",
        " ",
        "..",
        "a/b",
        "\0",
        "\ud800",
        "é😀",
        "%",
        "' OR 1=1",
        "{{APP_ID}}",
        "x" * 300,
        {"": {}},
    ),
]
WORDS = ["a", "w", "job", "gpu-0", "default", "1", "2", "0.5", "16Gi", "90s", "/data", "rack:r1"]
KEYS = ["cpu", "gpu", "memory", "ui", "zone", "amd.com/gpu"]


class Maker:
    def __init__(self, document, dice):
        self.schemas, self.dice = document["components"]["schemas"], dice

    def value(self, schema):
        dice = self.dice
        if "$ref" in schema:
            return self.value(self.schemas[schema["$ref"].rpartition("/")[2]])
        if dice.random() < 0.03:
            return dice.choice(JUNK)
        if "anyOf" in schema:
            return self.value(dice.choice(schema["anyOf"]))
        if "enum" in schema:
            return dice.choice(schema["enum"])
        kinds = schema.get("type", "string")
        kind = dice.choice(kinds) if isinstance(kinds, list) else kinds
        if kind == "object":
            return self.mapping(schema)
        if kind == "array":
            return [self.value(schema.get("items", {})) for _ in range(dice.choice([1, 1, 2]))]
        choices = {"string": WORDS, "boolean": [True, False], "null": [None]}
        return dice.choice(choices.get(kind, [0, 1, 1, 2]))

    def mapping(self, schema):
        if "properties" not in schema:
            values = schema.get("additionalProperties")
            return {self.dice.choice(KEYS): self.value(values if isinstance(values, dict) else {})}
        return {
            key: self.value(inner)
            for key, inner in schema["properties"].items()
            if key in schema.get("required", ()) or self.dice.random() < 0.1
        }

    def request(self, path, operation):
        query = []
        for parameter in operation.get("parameters", ()):
            schema = parameter["schema"]
            value = self.value(schema.get("items", schema))  # A list is a repeated parameter.
            text = quote(str(value), safe="", errors="surrogatepass")
            if parameter["in"] == "path":
                path = path.replace(f"{{{parameter['name']}}}", text.replace(".", "%2E"))
            elif self.dice.random() < 0.5:
                query.append(f"{parameter['name']}={text}")
        body = operation.get("requestBody", {}).get("content", {}).get("application/json")
        return f"{path}?{'&'.join(query)}", body and json.dumps(self.value(body["schema"]))


def test_no_request_gets_a_500_and_every_refusal_is_json_with_a_message(server):
    document, dice, statuses = server.get("/openapi.json"), random.Random(1), Counter()
    maker = Maker(document, dice)
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            rounds = 400 if "requestBody" in operation else 40 if "parameters" in operation else 1
            for _ in range(rounds):
                url, body = maker.request(path, operation)
                response = server.http.request(method, url, content=body)
                statuses[response.status_code] += 1
                assert response.status_code < 500, (method, url, body, server.log[-2000:])
                assert not response.is_error or response.json()["message"], (method, url)
                if response.status_code == 201:
                    name = response.json()["name"]
                    server.get(f"/v1/applications/{name}/explain")
                    server.http.delete(f"/v1/applications/{name}")
            server.http.post("/v1/applications", json=app_document("job", cpu=1))
    assert min(statuses[code] for code in (200, 201, 404, 422)) > 20, statuses
    assert server.http.get("/healthz").is_success
