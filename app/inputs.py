"""What a route takes, read from its own signature."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from operator import getitem
from typing import Any, Self

from fastapi import params
from fastapi.dependencies.utils import get_flat_params
from fastapi.routing import APIRoute
from pydantic import TypeAdapter

JSON, MULTIPART = "application/json", "multipart/form-data"
type Schema = dict[str, Any]


@dataclass(frozen=True)
class Shape:
    """The part of a JSON Schema that says which names may appear in a value."""

    fields: Mapping[str, Shape] | None = None
    """The fields of an object, or None if the schema does not list any."""
    items: Shape | None = None
    """The shape of a list's items, or None if the value is not a list."""

    @classmethod
    def of(cls, schema: Schema, root: Schema | None = None) -> Self:
        """Read a schema whose references point into `root`. A union takes what any member does."""
        root, fields, items = root or schema, None, None
        for member in _members(schema, root):
            if "properties" in member:
                own = {name: cls.of(part, root) for name, part in member["properties"].items()}
                fields = (fields or {}) | own
            if member.get("type") == "array":
                items = cls.of(member.get("items", {}), root)
        return cls(fields, items)


@dataclass(frozen=True)
class Inputs:
    """The names that a route takes in each part of a request."""

    query: Mapping[str, Shape]
    form: Mapping[str, Shape]
    json: Mapping[str, Shape]

    @classmethod
    def of(cls, route: APIRoute) -> Self:
        query = {
            field.alias: Shape.of(_schema_of(field.field_info.annotation))
            for field in get_flat_params(route.dependant)
            if isinstance(field.field_info, params.Query)
        }
        # A route that reads its own body describes it in `openapi_extra`.
        described = (route.openapi_extra or {}).get("requestBody", {}).get("content", {})
        bodies = {media_type: body["schema"] for media_type, body in described.items()}
        if route.body_field:
            body = route.body_field.field_info
            bodies[MULTIPART if isinstance(body, params.Form) else JSON] = _schema_of(
                body.annotation
            )
        form, json = (Shape.of(bodies.get(kind, {})).fields or {} for kind in (MULTIPART, JSON))
        return cls(query, form, json)


def close_request_schemas(document: Schema) -> None:
    """Mark every request body of an OpenAPI document as taking no other fields."""

    def close(schema: Schema) -> None:
        for member in _members(schema, document):
            if "properties" in member:
                member["additionalProperties"] = False
            for part in filter(None, [member.get("items"), *member.get("properties", {}).values()]):
                close(part)

    for path in document["paths"].values():
        for operation in path.values():
            for body in operation.get("requestBody", {}).get("content", {}).values():
                close(body["schema"])


def _schema_of(annotation: Any) -> Schema:
    return TypeAdapter(annotation).json_schema()


def _members(schema: Schema, root: Schema) -> Iterator[Schema]:
    """Yield the plain schemas that a reference or a union stands for."""
    if reference := schema.get("$ref"):
        yield from _members(reduce(getitem, reference.split("/")[1:], root), root)
    elif union := schema.get("anyOf") or schema.get("oneOf"):
        for member in union:
            yield from _members(member, root)
    else:
        yield schema
