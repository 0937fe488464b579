"""Refuse whatever a route does not take, which FastAPI would silently ignore.

A misspelt filter or a misplaced `dry_run` would otherwise do more than the caller asked for.
"""

import json
from collections.abc import AsyncIterator, Collection, Iterable, Mapping
from typing import NoReturn

from fastapi import Request
from python_multipart.multipart import parse_options_header
from starlette.concurrency import run_in_threadpool

from spred_reid.app.inputs import MULTIPART, Inputs, Shape
from spred_reid.common.errors import InvalidInputError

_PLAIN_FORM = "application/x-www-form-urlencoded"
_LONGEST_NAME = 100  # characters of an unknown name that a message repeats


class _JsonObject(list[tuple[str, object]]):
    """The fields of a JSON object as they were sent. A dict would hide a repeated one."""


class Strictness:
    """A dependency of the whole application. It runs first, and no route has to opt in."""

    def __init__(self) -> None:
        self._inputs: dict[str, Inputs] = {}

    async def __call__(self, request: Request) -> AsyncIterator[None]:
        route = request.scope["route"]
        if route.unique_id not in self._inputs:
            self._inputs[route.unique_id] = Inputs.of(route)
        inputs = self._inputs[route.unique_id]
        try:
            _check_flat(request.query_params.multi_items(), inputs.query, "query parameter", inputs)
            sent = media_type(request)
            # curl calls any body a plain form unless told otherwise, so that may well be JSON.
            if sent == MULTIPART or (sent == _PLAIN_FORM and not inputs.json):
                _check_flat((await request.form()).multi_items(), inputs.form, "form field", inputs)
            elif body := await request.body():
                await run_in_threadpool(_check_json, body, inputs)
            yield
        finally:
            await request.close()  # FastAPI closes only the uploads that it parsed itself.


def media_type(request: Request) -> str:
    """Return the body's media type, as the form parser reads it."""
    return parse_options_header(request.headers.get("content-type"))[0].decode("latin-1")


def _check_flat(
    pairs: Iterable[tuple[str, object]], taken: Mapping[str, Shape], kind: str, inputs: Inputs
) -> None:
    """Check a query string or a form, in which a list is given by repeating its name."""
    seen = set()
    for name, _ in pairs:
        if name not in taken:
            _refuse_unknown(kind, name, _summary(inputs))
        if name in seen and taken[name].items is None:
            _refuse_repeated(kind, name)
        seen.add(name)


def _check_json(body: bytes, inputs: Inputs) -> None:
    try:
        value = json.loads(body, object_pairs_hook=_JsonObject)
    except ValueError, RecursionError:
        value = body
    if value is not None and not isinstance(value, _JsonObject):
        raise InvalidInputError(
            f"The body is not {'a JSON object' if inputs.json else 'one that can be used'}, so "
            f"nothing was done. This route takes {_summary(inputs)}."
        )
    _check_value(value, Shape(inputs.json), "", inputs)


def _check_value(value: object, shape: Shape, prefix: str, inputs: Inputs) -> None:
    """Check the names at every depth. A value of the wrong type is left to the route's model."""
    if isinstance(value, _JsonObject):
        if shape.fields is None:
            return
        seen = set()
        for name, part in value:
            if name not in shape.fields:
                taken = f"{_listed('field', shape.fields)} there" if prefix else _summary(inputs)
                _refuse_unknown("JSON field", prefix + name, taken)
            if name in seen:
                _refuse_repeated("JSON field", prefix + name)
            seen.add(name)
            if isinstance(part, list):
                _check_value(part, shape.fields[name], f"{prefix}{name}.", inputs)
    elif isinstance(value, list) and shape.items:
        for index, item in enumerate(value):
            _check_value(item, shape.items, f"{prefix}{index}.", inputs)


def _refuse_unknown(kind: str, name: str, taken: str) -> NoReturn:
    raise InvalidInputError(
        f"This route does not take the {kind} `{name[:_LONGEST_NAME]}`, so nothing was done. "
        f"It takes {taken}."
    )


def _refuse_repeated(kind: str, name: str) -> NoReturn:
    raise InvalidInputError(
        f"The request gives the {kind} `{name}` more than once, so nothing was done. Give it once."
    )


def _summary(inputs: Inputs) -> str:
    kinds = {"form field": inputs.form, "JSON field": inputs.json}
    bodies = [_listed(kind, names) for kind, names in kinds.items() if names]
    return f"{_listed('query parameter', inputs.query)}, and {', or '.join(bodies) or 'no body'}"


def _listed(kind: str, names: Collection[str]) -> str:
    quoted = ", ".join(f"`{name}`" for name in names)
    return f"the {kind}{'s' * (len(names) > 1)} {quoted}" if names else f"no {kind}s"
