"""Checks requests and replies against GitHub's own OpenAPI description."""

import json
import re
from functools import cache

from fetched_tools import fetched
from jsonschema import Draft4Validator

_ANY = {"nullable": True}
"""For a field that a schema requires but does not describe."""


@cache
def _description():
    return json.loads(fetched("github-openapi.json").read_bytes())


def _resolve(node):
    while "$ref" in node:
        keys, node = node["$ref"].split("/")[1:], _description()
        for key in keys:
            node = node[key]
    return node


def _strict(schema):
    """As JSON Schema, and closed: a misspelt or invented field must not pass."""
    schema = dict(_resolve(schema))
    if "properties" in schema:
        schema["properties"] = {k: _strict(v) for k, v in schema["properties"].items()}
        schema["properties"] = (
            dict.fromkeys(schema.get("required", ()), _ANY) | schema["properties"]
        )
        schema.setdefault("additionalProperties", False)
    for key in ("items", "additionalProperties"):
        if isinstance(schema.get(key), dict):
            schema[key] = _strict(schema[key])
    for key in ("oneOf", "anyOf", "allOf"):
        if key in schema:
            schema[key] = [_strict(option) for option in schema[key]]
    return {"anyOf": [{"type": "null"}, schema]} if schema.pop("nullable", False) else schema


def _validate(value, schema):
    Draft4Validator(_strict(schema)).validate(value)


@cache
def _operation(method, path):
    for template, operations in _description()["paths"].items():
        if method.lower() in operations and re.fullmatch(re.sub(r"{.*?}", "[^/]+", template), path):
            return operations[method.lower()]
    raise AssertionError(f"GitHub has no {method} {path}")


def check_request(method, path, query, body):
    operation = _operation(method, path)
    parameters = [_resolve(parameter) for parameter in operation["parameters"]]
    schemas = {p["name"]: p["schema"] for p in parameters if p["in"] == "query"}
    for name, value in query.items():
        assert name in schemas, f"{method} {path} has no parameter {name}"
        _validate(int(value) if schemas[name].get("type") == "integer" else value, schemas[name])
    if "requestBody" in operation:
        _validate(
            json.loads(body), operation["requestBody"]["content"]["application/json"]["schema"]
        )
    else:
        assert not body, f"{method} {path} takes no body"


def check_reply(method, path, status, body):
    responses = _operation(method, path)["responses"]
    if status == 401:  # which any call can give, and which the operations do not list
        responses = {"401": {"$ref": "#/components/responses/requires_authentication"}}
    assert str(status) in responses, f"{method} {path} never answers {status}"
    _validate(body, _resolve(responses[str(status)])["content"]["application/json"]["schema"])


def filled(name, values):
    """`values`, with a blank for each other field that the schema `name` requires."""
    return _fill({"$ref": f"#/components/schemas/{name}"}, values)


def _fill(schema, value):
    schema = _resolve(schema)
    if isinstance(value, list):
        return [_fill(schema["items"], item) for item in value]
    if not isinstance(value, dict):
        return value
    fields = dict.fromkeys(schema.get("required", ()), _ANY) | schema["properties"]
    blanks = {key: _blank(fields[key]) for key in schema.get("required", ()) if key not in value}
    return blanks | {key: _fill(fields[key], item) for key, item in value.items()}


def _blank(schema):
    schema = _resolve(schema)
    if schema.get("nullable"):
        return None
    if "enum" in schema:
        return schema["enum"][0]
    if schema["type"] == "object":
        return _fill(schema, {})
    return {"string": "", "integer": 0, "boolean": False, "array": []}[schema["type"]]
