"""Reading traces from Langfuse and from Logfire. Both stream, and both fail whole rather than stop short."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from tracegold.config.sources import SourceConfig

from tracegold.errors import InputError, ServiceError
from tracegold.services import web
from tracegold_miner.model.interaction import Interaction, Row, Window
from tracegold_miner.sources import base
from tracegold_miner.sources.parsing import conversations
from tracegold_miner.sources.parsing.times import read_time
from tracegold_miner.sources.records import Assembler, Record

_LONGEST_TRACE = timedelta(hours=1)
_BEGINNING = datetime(2020, 1, 1, tzinfo=UTC)


@dataclass
class _Platform:
    where: str
    config: SourceConfig
    window: Window

    def _span_times(self) -> tuple[datetime, datetime | None]:
        """Wider than the window: back for previous turns, and on for the ends of the last traces."""
        since, until = self.window.since, self.window.until
        return since - conversations.look_back(self.config) if since else _BEGINNING, until and until + _LONGEST_TRACE

    def _records(self) -> Iterator[dict[str, Any]]:
        raise NotImplementedError

    def _traces(self) -> Iterator[Row]:
        rows = Assembler(self.config).rows(Record(self.where, None, record) for record in self._records())
        for row in rows:
            if type(row) is Interaction and self.config.conversation:
                row.thread = row.user
            yield row

    def rows(self) -> Iterator[Row]:
        blocks = conversations.linked(conversations.blocks_of(self._traces()), self.config)
        return base.within((row for block in blocks for row in block), self.window, self.where)


class LangfuseTraces(_Platform):
    def _traces(self) -> Iterator[Row]:
        config = self.config
        self._client = web.Langfuse(config.url, config.public_key, config.secret_key)
        with self._client.errors():
            by_trace, by_session = self._feedback()
            for row in super()._traces():
                if type(row) is Interaction:
                    row.feedback = by_trace.get(row.id, by_session.get(row.conversation or ""))
                yield row

    def _pages(self, get: Callable[..., Any], **query: Any) -> Iterator[Any]:
        """A page may be empty and still have a cursor."""
        cursor = None
        while True:
            page = get(**query, cursor=cursor, request_options={"max_retries": 0})
            yield from page.data
            if not page.meta.cursor:
                return
            if page.meta.cursor == cursor:
                raise ServiceError("Langfuse gave the same page twice, so the window cannot be read whole.")
            cursor = page.meta.cursor

    def _feedback(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """The latest score of each trace and session. A person may score a trace long after it ran."""
        latest: dict[tuple[bool, str], Any] = {}
        get = self._client.api.scores.get_many
        for score in self._pages(
            get, limit=100, fields="subject", name=self.config.score, from_timestamp=self._span_times()[0]
        ):
            subject = score.subject
            if subject is not None and score.environment != web.EXPERIMENT_ENVIRONMENT:
                key = (subject.kind == "session", getattr(subject, "trace_id", None) or subject.id)
                latest[key] = max(latest.get(key, ()), (score.timestamp, score.id, score.value))
        by_trace, by_session = (
            {key[1]: found[2] for key, found in latest.items() if key[0] is side} for side in (False, True)
        )
        return by_trace, by_session

    def _records(self) -> Iterator[dict[str, Any]]:
        start, end = self._span_times()
        observations = self._pages(
            self._client.api.observations.get_many,
            fields="core,basic,io,metadata",
            expand_metadata="attributes",
            limit=min(self.config.page_size or 1000, 1000),
            environment=self.config.environments or None,
            from_start_time=start,
            to_start_time=end,
        )
        return (vars(observation) for observation in observations if observation.trace_id)


_LOGFIRE_QUERY = """
SELECT start_timestamp, trace_id, span_id, parent_span_id, span_name,
  attributes, otel_status_code, deployment_environment
FROM records
WHERE kind = 'span' AND (deployment_environment IS NULL OR deployment_environment <> '{ours}')
  AND (otel_scope_name = 'pydantic-evals' OR {about_a_model}){after}
ORDER BY start_timestamp, trace_id, span_id
"""
_MODEL_ATTRIBUTES = (
    "gen_ai.operation.name", "gen_ai.request.model", "gen_ai.tool.name", "agent_name",
    "openinference.span.kind", "traceloop.span.kind", "langsmith.span.kind",
)  # fmt: skip


class LogfireTraces(_Platform):
    def _records(self) -> Iterator[dict[str, Any]]:
        """The API has no cursor, so each page starts after the last (time, trace, span) of the one before."""
        token = self.config.token or os.environ.get("LOGFIRE_READ_TOKEN")
        if not token:
            raise InputError(f"{self.where}: Logfire needs a read token. Set LOGFIRE_READ_TOKEN.")
        from logfire.query_client import LogfireQueryClient

        start, end = self._span_times()
        size, after = min(self.config.page_size or 2000, 10_000), ""
        about_a_model = " OR ".join(f"attributes->>'{name}' IS NOT NULL" for name in _MODEL_ATTRIBUTES)
        with LogfireQueryClient(token.strip(), web.logfire_url(token, self.config.url)) as client:
            while page := self._page(
                client,
                _LOGFIRE_QUERY.format(ours=web.EXPERIMENT_ENVIRONMENT, about_a_model=about_a_model, after=after),
                start,
                end,
                size,
            ):
                yield from page
                time, trace, span = (str(page[-1][key]) for key in ("start_timestamp", "trace_id", "span_id"))
                if not re.fullmatch(r"[\w:.+ -]+", time + trace + span) or (
                    f"'{span}'" in after and f"'{trace}'" in after
                ):
                    raise ServiceError("Logfire's pages do not advance, so the window cannot be read whole.")
                start = (read_time(time) or start) - timedelta(seconds=1)
                later = f"trace_id > '{trace}' OR (trace_id = '{trace}' AND span_id > '{span}')"
                after = f"\n  AND (start_timestamp > '{time}' OR (start_timestamp = '{time}' AND ({later})))"

    def _page(self, client: Any, sql: str, start: datetime, end: datetime | None, size: int) -> list[dict[str, Any]]:
        post = type(client.client).post
        client.client.post = lambda *given, **named: web.with_retries(
            "Logfire", lambda: post(client.client, *given, **named), Exception
        )
        try:
            answer = client.query_json_rows(
                sql, min_timestamp=start, max_timestamp=end, limit=size, environment=self.config.environments or None
            )
        except ServiceError:
            raise
        except Exception as error:
            raise ServiceError(f"Logfire did not answer the query ({type(error).__name__}). Check the URL.") from None
        rows: list[dict[str, Any]] = answer["rows"]
        return rows
