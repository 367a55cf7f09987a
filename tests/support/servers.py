"""Stateful loopback stand-ins for Langfuse, Logfire and an OpenAI-compatible model. They validate what they get."""

import base64
import gzip
import json
import re
import sqlite3
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

from langfuse import api
from langfuse.api.core import parse_obj_as
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

NOW = "2031-03-04T12:00:00Z"


def _value(value):
    kind = value.WhichOneof("value")
    return (
        [_value(each) for each in value.array_value.values] if kind == "array_value" else kind and getattr(value, kind)
    )


def decode_spans(body):
    for resource in ExportTraceServiceRequest.FromString(body).resource_spans:
        for scope in resource.scope_spans:
            for span in scope.spans:
                yield {
                    "trace": span.trace_id.hex(),
                    "id": span.span_id.hex(),
                    "parent": span.parent_span_id.hex() or None,
                    "name": span.name,
                    "scope": scope.scope.name,
                    "start": span.start_time_unix_nano,
                    "end": span.end_time_unix_nano,
                    "failed": span.status.code == 2,
                    "attributes": {pair.key: _value(pair.value) for pair in span.attributes},
                    "resource": {pair.key: _value(pair.value) for pair in resource.resource.attributes},
                }


def iso(nanoseconds):
    return datetime.fromtimestamp(nanoseconds / 1e9, UTC).isoformat(timespec="microseconds")


class Server:
    """`fault(method, path, number)` may return (status, body, headers) to answer in the server's place."""

    def __init__(self):
        self.requests, self.bodies = [], []
        self.fault = lambda method, path, number: None
        outer = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                url = urlsplit(self.path)
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                body = gzip.decompress(body) if self.headers["Content-Encoding"] == "gzip" else body
                outer.requests.append((self.command, url.path))
                outer.bodies.append(body)
                query = {key: values[0] for key, values in parse_qs(url.query).items()}
                fault = outer.fault(self.command, url.path, outer.requests.count((self.command, url.path)))
                status, content, headers = (
                    *(fault or outer.answer(self.command, url.path, query, body, self.headers)),
                    {},
                )[:3]
                data = content if isinstance(content, bytes) else json.dumps(content).encode()
                self.send_response(status)
                kind = "text/plain" if isinstance(content, bytes) else "application/json"
                for name, value in {"Content-Type": kind, "Content-Length": len(data), **headers}.items():
                    self.send_header(name, str(value))
                with suppress(ConnectionError):  # a client may leave without its answer
                    self.end_headers()
                    self.wfile.write(b"" if self.command == "HEAD" else data)

            do_HEAD = do_POST = do_GET

            def log_message(self, *arguments):
                pass

        self._http = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._http.server_port}"

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._http.shutdown()
        self._http.server_close()


class Langfuse(Server):
    def __init__(self):
        super().__init__()
        self.datasets, self.items, self.spans, self.scores = {}, {}, {}, {}
        self.observations, self.feedback = [], []
        self.version, self.spans_received = "4.59.0", 0

    def answer(self, method, path, query, body, headers):
        if path == "/api/public/health":
            return 200, {"status": "OK", "version": self.version}
        if headers["Authorization"] != f"Basic {base64.b64encode(b'pk-lf-1234:sk-lf-5678').decode()}":
            return 401, {"message": "Invalid credentials"}
        path, times = path.removeprefix("/api/public/"), {"createdAt": NOW, "updatedAt": NOW}
        if path == "otel/v1/traces":
            assert headers["x-langfuse-ingestion-version"] == "4"
            self.spans_received += len(list(decode_spans(body)))
            self.spans |= {(span["trace"], span["id"]): span for span in decode_spans(body)}
            return 200, {}
        if path == "scores":
            if not body.startswith(b"["):
                given = parse_obj_as(api.CreateScoreRequest, json.loads(body))
                self.scores[given.id] = given
                return 200, {"id": given.id}
            if self.version == "4.16.0":
                return 400, {"message": "Invalid request data"}
            self.scores |= {score.id: score for score in parse_obj_as(api.CreateScoresRequest, json.loads(body))}
            return 202, {"message": "Accepted"}
        if path == "v2/datasets":
            given = parse_obj_as(api.CreateDatasetRequest, json.loads(body))
            self.datasets[given.name] = {
                "id": f"id-{given.name}",
                "name": given.name,
                "metadata": given.metadata,
                "projectId": "p",
                **times,
            }
            return 200, self.datasets[given.name]
        if path.startswith("v2/datasets/"):
            found = self.datasets.get(unquote(path.removeprefix("v2/datasets/")))
            return (200, found) if found else (404, {"message": "Not found"})
        if (method, path) == ("POST", "dataset-items"):
            given = parse_obj_as(api.CreateDatasetItemRequest, json.loads(body))
            if self.items.get(given.id, {}).get("datasetName", given.dataset_name) != given.dataset_name:
                return 409, {"message": "That id is in another dataset"}
            self.items[given.id] = {
                **json.loads(body),
                "datasetId": self.datasets[given.dataset_name]["id"],
                "mediaReferences": [],
                **times,
            }
            return 200, self.items[given.id]
        if path == "dataset-items":
            items, page = (
                [item for item in self.items.values() if item["datasetName"] == query["datasetName"]],
                int(query["page"]),
            )
            return 200, {
                "data": items[2 * page - 2 : 2 * page],
                "meta": {"page": page, "limit": 2, "totalItems": len(items), "totalPages": -(-len(items) // 2)},
            }
        if path == "v2/observations":
            assert "io" in query["fields"].split(",") or query["fields"] == "core"
            start, end = (
                datetime.fromisoformat(query.get(key, "2100-01-01T00:00Z")) for key in ("fromStartTime", "toStartTime")
            )
            rows = [row for row in self.observations if start <= datetime.fromisoformat(row["startTime"]) < end]
            for key in query.keys() & {"traceId", "sessionId", "userId"}:
                rows = [row for row in rows if row.get(key) == query[key]]
            return 200, self._page(sorted(rows, key=lambda row: row["startTime"], reverse=True), query)
        assert path == "v3/scores"
        assert "subject" in query["fields"]
        start, end = (
            datetime.fromisoformat(query.get(key, "2100-01-01T00:00Z")) for key in ("fromTimestamp", "toTimestamp")
        )
        rows = [row for row in self.feedback if start <= datetime.fromisoformat(row["timestamp"]) < end]
        return 200, self._page([row for row in rows if query.get("name", row["name"]) == row["name"]], query)

    @staticmethod
    def _page(rows, query):
        """The first page is empty, and each later one repeats the last row of the one before."""
        size = int(query["limit"])
        if "cursor" not in query:
            return {"data": [], "meta": {"cursor": "0", "limit": size}}
        start = int(query["cursor"])
        return {
            "data": rows[max(0, start - 1) : start + size],
            "meta": {"cursor": str(start + size) if start + size < len(rows) else None, "limit": size},
        }


class Logfire(Server):
    TOKEN = "pylf_v1_eu_0123456789abcdef"

    def __init__(self):
        super().__init__()
        self.spans = []

    def answer(self, method, path, query, body, headers):
        if headers["Authorization"] != self.TOKEN:
            return 401, {"detail": "Invalid token"}
        if path == "/v1/info":
            return 200, {"project_name": "demo", "project_url": f"{self.url}/team/demo"}
        if path == "/v1/traces":
            self.spans += (span for span in decode_spans(body) if span["start"] > (time.time() - 86_400) * 1e9)
            return 200, b""
        assert path == "/v2/query"
        return 200, {"schema": {"fields": []}, "data": self._query(json.loads(body))}

    def _query(self, asked):
        """The SQL really runs, on SQLite."""
        database = sqlite3.connect(":memory:")
        database.row_factory = sqlite3.Row
        database.execute(
            "create table records (start_timestamp, end_timestamp, trace_id, span_id, parent_span_id, span_name, "
            "attributes, otel_status_code, deployment_environment, otel_scope_name, kind, otel_status_message, "
            "exception_type)"
        )
        for span in self.spans:
            if asked["min_timestamp"] <= iso(span["start"]) < asked.get("max_timestamp", "9"):
                place = (
                    iso(span["start"]),
                    iso(span.get("end", span["start"])),
                    span["trace"],
                    span["id"],
                    span["parent"],
                    span["name"],
                    json.dumps(span["attributes"]),
                )
                rest = (
                    "ERROR" if span["failed"] else "UNSET",
                    span["resource"].get("deployment.environment.name"),
                    span["scope"],
                    "span",
                )
                database.execute(
                    "insert into records values (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, null, null)", (*place, *rest)
                )
        sql = re.sub(r"attributes->>'([^']*)'", r"""attributes->>'$."\1"'""", asked["sql"])
        return [
            {**row, "attributes": json.loads(row["attributes"])}
            for row in map(dict, database.execute(f"{sql} LIMIT {asked['limit']}"))
        ]


class ChatModel(Server):
    """`reply(request)` returns text, a mapping for the last tool on offer, or (tool, arguments)."""

    def __init__(self):
        super().__init__()
        self.asked, self.times = [], []
        self.reply = lambda request: "Done."

    def answer(self, method, path, query, body, headers):
        request = json.loads(body)
        self.asked.append(request)
        self.times.append(time.monotonic())
        reply = self.reply(request)
        message = {"role": "assistant", "content": reply}
        if not isinstance(reply, str):
            name, arguments = reply if isinstance(reply, tuple) else (request["tools"][-1]["function"]["name"], reply)
            call = {
                "id": f"call_{len(self.asked)}",
                "type": "function",
                "function": {"name": name, "arguments": json.dumps(arguments)},
            }
            message = {"role": "assistant", "content": None, "tool_calls": [call]}
        choice = {"index": 0, "message": message, "finish_reason": "stop" if message["content"] else "tool_calls"}
        usage = {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100}
        return 200, {
            "id": "c",
            "object": "chat.completion",
            "created": 1,
            "model": request["model"],
            "choices": [choice],
            "usage": usage,
        }
