"""The OpenAPI document: FastAPI's, with the bodies and answers that pass it by."""

from collections.abc import Iterable
from copy import deepcopy
from typing import Any

import msgspec
from fastapi import FastAPI
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from offerkit import responses

Document = dict[str, Any]

_REFERENCE = "#/components/schemas/{}"
_ERRORS = {
    400: "The body is not JSON.",
    401: "The token or code is missing or wrong.",
    403: "The caller may not do this.",
    404: "What is named does not exist.",
    409: "It clashes with what is live.",
    413: "The body is too large.",
    422: "A parameter or the body cannot be used.",
    502: "The cluster, the stored state or the scheduler failed.",
    503: "It was not carried out. Try again, at `leader` if that is given.",
    504: "The database went away meanwhile, and it may have been carried out.",
    507: "The state cannot be written.",
}


def _json(description: str, schema: Document) -> Document:
    return {"description": description, "content": {"application/json": {"schema": schema}}}


def _schema(kind: Any) -> Document:
    return msgspec.json.schema_components([kind], ref_template=_REFERENCE.format("{name}"))[0][0]


def errors(*codes: int) -> dict[int | str, Document]:
    return {code: _json(_ERRORS[code], _schema(responses.Error)) for code in codes}


def gives(
    *kinds: Any, fails: Iterable[int] = (), statuses: Iterable[int] = (200,)
) -> dict[int | str, Document]:
    """Documents an answer of any of these types of `offerkit.responses`, and the route's errors.

    Those that follow from its token, parameters and body need no mention.
    """
    first, *others = map(_schema, kinds)
    schema = {"anyOf": [first, *others]} if others else first
    return errors(*fails) | {status: _json("Done.", schema) for status in statuses}


def _common_errors(operation: Document) -> Iterable[int]:
    if "507" in operation["responses"]:
        yield 504
    if "security" in operation:
        yield from (401, 502, 503)
    if "parameters" in operation:
        yield 422
    if "requestBody" in operation:
        yield from (400, 413, 422)


def _body_schemas(bodies: Iterable[type[BaseModel]]) -> Document:
    _, found = models_json_schema(
        [(body, "validation") for body in bodies], ref_template=_REFERENCE.format("{model}")
    )
    schemas: Document = found["$defs"]
    for schema in schemas.values():
        for key in schema.get("properties", {}).values():
            # These stand for a key's absence, and need not be values that it takes.
            if key.get("default") in (None, []):
                key.pop("default", None)
    return schemas


def make_document(app: FastAPI, bodies: Iterable[type[BaseModel]]) -> Document:
    document = deepcopy(app.openapi())  # The app keeps that, and other threads read it.
    for operations in document["paths"].values():
        for operation in operations.values():
            common = {str(code): each for code, each in errors(*_common_errors(operation)).items()}
            operation["responses"] = dict(sorted((operation["responses"] | common).items()))
    _, given = msgspec.json.schema_components(
        [getattr(responses, name) for name in responses.__all__],
        ref_template=_REFERENCE.format("{name}"),
    )
    schemas = document["components"]["schemas"]
    for unused in ("HTTPValidationError", "ValidationError"):  # FastAPI's own kind of 422.
        schemas.pop(unused, None)
    schemas |= _body_schemas(bodies) | given
    return document
