"""DigitalOcean's OpenAPI specification: its operations, and checks against them."""

import functools
import json
import re
import threading
from dataclasses import dataclass
from urllib.parse import unquote

from jsonschema_path import SchemaPath
from openapi_core import V30RequestValidator, V30ResponseValidator
from openapi_core.testing import MockRequest, MockResponse

from tests.reference_data import reference_path


@dataclass
class Operation:
    name: str
    scopes: list
    path_values: list
    query_names: set
    body_names: set


class Specification:
    def __init__(self, document):
        self._document = document
        self._server = document["servers"][0]["url"]
        schemas = SchemaPath.from_dict(document)
        self._requests = V30RequestValidator(schemas)
        self._replies = V30ResponseValidator(schemas)
        self._lock = threading.Lock()
        # Checking a page of sizes is slow, and most replies are repeats.
        self._reply_verdicts = {}

    def find_operation(self, request):
        for template, methods in self._document["paths"].items():
            match = re.fullmatch(re.sub(r"{\w+}", "([^/]+)", template), request.path)
            if match and (operation := methods.get(request.method.lower())):
                parameters = [self._resolve(each) for each in operation.get("parameters", [])]
                content = self._resolve(operation.get("requestBody", {})).get("content", {})
                return Operation(
                    name=operation["operationId"],
                    scopes=operation["security"][0]["bearer_auth"],
                    path_values=[unquote(value) for value in match.groups()],
                    query_names={each["name"] for each in parameters if each["in"] == "query"},
                    body_names=self._names(content.get("application/json", {}).get("schema", {})),
                )
        return None

    def request_faults(self, request, operation):
        if operation is None:
            return ["no such operation"]
        with self._lock:
            faults = [_describe(e) for e in self._requests.iter_errors(self._adapt(request))]
        # The schema lets these three through.
        faults += [
            f"unknown parameter {name}" for name in request.query.keys() - operation.query_names
        ]
        if isinstance(request.body, dict):
            faults += [
                f"unknown field {name}" for name in request.body.keys() - operation.body_names
            ]
        elif operation.body_names:
            faults.append("the body is not a JSON object")
        return faults

    def reply_faults(self, request, operation, reply):
        key = (operation.name, reply.status, reply.content)
        with self._lock:
            if key not in self._reply_verdicts:
                kind = reply.headers.get("content-type", "application/json")
                response = MockResponse(reply.content, reply.status, reply.headers, kind)
                errors = self._replies.iter_errors(self._adapt(request), response)
                self._reply_verdicts[key] = [f"in the reply: {_describe(e)}" for e in errors]
            return self._reply_verdicts[key]

    def _adapt(self, request):
        return MockRequest(
            self._server,
            request.method,
            request.path,
            args=request.query,
            headers=request.headers,
            data=request.content,
            content_type=request.headers.get("content-type", ""),
        )

    def _names(self, schema):
        schema = self._resolve(schema)
        parts = [part for word in ("allOf", "anyOf", "oneOf") for part in schema.get(word, [])]
        return set(schema.get("properties", {})).union(*map(self._names, parts))

    def _resolve(self, node):
        while "$ref" in node:
            node = functools.reduce(dict.get, node["$ref"].split("/")[1:], self._document)
        return node


@functools.cache
def load_specification():
    return Specification(json.loads(reference_path("digitalocean-openapi.json").read_text()))


def _describe(error):
    causes = getattr(error.__cause__, "schema_errors", None) or [error.__cause__ or error]
    details = "; ".join(getattr(cause, "message", str(cause))[-300:] for cause in causes)
    return f"{type(error).__name__}: {details}"
