"""The `langfuse` and `logfire` sources, which fetch spans from those platforms' APIs."""

from __future__ import annotations

import itertools
import os
import re
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any

from pydantic import Field

from tracegold.errors import InputError, ServiceError
from tracegold.project import Project
from tracegold.services import http
from tracegold.services.platforms import EXPERIMENT_ENVIRONMENT, JUDGE_SOURCE, TEXT_SCORES
from tracegold.util.validation import Text, Texts
from tracegold_miner.rows import Interaction, Row, Window
from tracegold_miner.sources import base, turns
from tracegold_miner.sources.records import Record, RowAssembler
from tracegold_miner.sources.spans import CONTENT_KEYS, KEYS
from tracegold_miner.sources.times import read_time

LONGEST_TRACE = timedelta(hours=1)
_BEGINNING = datetime(2020, 1, 1, tzinfo=UTC)


class PlatformSource(base.BuiltInSource):
    url: Text | None = None
    environments: Texts = []
    page_size: int | None = Field(default=None, gt=0)
    is_remote = True

    @abstractmethod
    def fetch(self, name: str, start: datetime, end: datetime | None, window: Window) -> Iterator[Row]:
        """Yield a row for each trace with spans between the times. Raise ServiceError rather than stop short.

        With `window.limit`, it may leave out those that are older than that many rows of the window.
        With `window.ids`, it fetches only the traces that have one of them, as their own id or their session's.
        """

    def plan(self, project: Project, log: base.Log, window: Window) -> base.ReadPlan:
        def rows() -> Iterator[Row]:
            # Fetch more than the window: back for previous turns, and on for the ends of the last traces.
            start = window.since - turns.look_back(self) if window.since else _BEGINNING
            traces = self.fetch(log.name, start, window.until and window.until + LONGEST_TRACE, window)
            return base.finished(turns.with_previous(traces, self), self, window, log.name)

        return base.ReadPlan([base.LocalPartition(rows)], portable=False, is_by_id=bool(window.ids))

    def assemble(self, name: str, spans: Iterable[dict[str, Any]]) -> Iterator[Row]:
        """Yield a row for each trace among span records, which may be in any known dialect."""
        for row in RowAssembler(self).rows(Record(name, None, span) for span in spans):
            if type(row) is Interaction and self.conversation:
                row.thread = row.user
            yield row


_ROWS_AT_ONCE = 1000
_TOO_HEAVY = (413, 422)
"""How Langfuse refuses a response that is too large, and a query that takes its database too much time or memory."""


class LangfuseSource(PlatformSource):
    public_key: Text | None = None
    secret_key: Text | None = None
    score: Text | None = None

    def fetch(self, name: str, start: datetime, end: datetime | None, window: Window) -> Iterator[Row]:
        client = http.Langfuse(self.url, self.public_key, self.secret_key)
        content_keys = (*CONTENT_KEYS, *(key for _, key in self.attributes if key))
        with client.errors():
            client.check_version()
            observations = partial(
                _pages,
                client.api.observations.get_many,
                fields="core,basic,io,metadata",
                expand_metadata=",".join(["attributes", *(f"attributes.{key}" for key in content_keys)]),
                limit=min(self.page_size or 1000, 1000),
                environment=self.environments or None,
                from_start_time=start,
                to_start_time=end,
            )
            pages = self._of_ids(observations, window.ids) if window.ids else observations()
            spans = (vars(each) for each in pages if each.trace_id)
            rows = iter(self._newest(name, spans, window)) if window.limit else self.assemble(name, spans)
            feedback = _Feedback(client, self.score)
            while block := list(itertools.islice(rows, _ROWS_AT_ONCE)):
                feedback.add_to([row for row in block if type(row) is Interaction and window.holds(row.time)])
                yield from block

    def _of_ids(self, observations: Callable[..., Iterator[Any]], ids: Sequence[str]) -> Iterator[Any]:
        """Yield whole traces, since a session's id may be on only some of a trace's observations."""
        key = "user_id" if self.conversation else "session_id"
        in_session = (each.trace_id for name in ids for each in observations(fields="core", **{key: name}))
        for trace in dict.fromkeys([*ids, *filter(None, in_session)]):
            yield from observations(trace_id=trace)

    def _newest(self, name: str, spans: Iterator[dict[str, Any]], window: Window) -> list[Row]:
        """Langfuse sends the newest spans first, so a trace is whole once its root has come."""
        held: list[dict[str, Any]] = []
        whole: set[str] = set()
        enough = limit = window.limit or 0
        for span in spans:
            held.append(span)
            if not span.get("parent_observation_id") or span.get("is_root_observation"):
                whole.add(span["trace_id"])
            if len(whole) >= enough:
                rows = list(self.assemble(name, (each for each in held if each["trace_id"] in whole)))
                if sum(window.holds(row.time) for row in rows) >= limit and held[0]["start_time"] > span["start_time"]:
                    return rows
                enough *= 2
        return list(self.assemble(name, held))


class _Feedback:
    """The latest score of each trace and session. Scores are fetched only as far back as the rows have come."""

    def __init__(self, client: http.Langfuse, name: str | None) -> None:
        self._client, self._name = client, name
        self._latest: dict[tuple[bool, str | None], tuple[Any, ...]] = {}
        self._fetched_from: datetime | None = None

    def add_to(self, rows: Sequence[Interaction]) -> None:
        if times := [row.time for row in rows if row.time]:
            self._fetch_back_to(min(times) - LONGEST_TRACE)
        for trace, row in {row.id.partition("#")[0]: row for row in rows}.items():  # a trace's last turn
            found = self._latest.get((False, trace)) or self._latest.get((True, row.conversation))
            row.feedback = found[-1] if found else None

    def _fetch_back_to(self, start: datetime) -> None:
        """A person may score a trace long after it ran, so the first request has no end."""
        if self._fetched_from and self._fetched_from <= start:
            return
        times = {"from_timestamp": start, "to_timestamp": self._fetched_from}
        for score in _pages(self._client.api.scores.get_many, limit=100, fields="subject", name=self._name, **times):
            if score.data_type in TEXT_SCORES or (score.source == JUDGE_SOURCE and not self._name):
                continue
            if (subject := score.subject) is not None and score.environment != EXPERIMENT_ENVIRONMENT:
                key = (subject.kind == "session", getattr(subject, "trace_id", None) or subject.id)
                self._latest[key] = max(self._latest.get(key, ()), (score.timestamp, score.id, score.value))
        self._fetched_from = start


def _pages(get: Callable[..., Any], limit: int, **query: Any) -> Iterator[Any]:
    """Yield the items of every page, and halve a page that is too heavy. An empty page may still have a cursor."""
    from langfuse.api.core import ApiError

    cursor = None
    while True:
        try:
            page = get(**query, limit=limit, cursor=cursor, request_options={"max_retries": 0})
        except ApiError as error:
            if error.status_code not in _TOO_HEAVY:
                raise
            if limit == 1:
                raise ServiceError(
                    f"Langfuse answered {error.status_code} even for a page of one. Shorten the window with --since."
                ) from None
            limit //= 2
            continue
        yield from page.data
        if not page.meta.cursor:
            return
        if page.meta.cursor == cursor:
            raise ServiceError("Langfuse gave the same page twice, so the window cannot be read whole.")
        cursor = page.meta.cursor


_QUERY = """
SELECT start_timestamp, end_timestamp, trace_id, span_id, parent_span_id, span_name,
  attributes, otel_status_code, otel_status_message, exception_type, deployment_environment
FROM records
WHERE kind = 'span' AND (deployment_environment IS NULL OR deployment_environment <> '{ours}')
  AND (otel_scope_name = 'pydantic-evals' OR {wanted}){of_ids}{after}
ORDER BY start_timestamp, trace_id, span_id
"""
_MODEL_ATTRIBUTES = (
    "gen_ai.operation.name", "gen_ai.request.model", "gen_ai.tool.name", "gen_ai.system", "agent_name",
    "openinference.span.kind", "traceloop.span.kind", "langsmith.span.kind",
)  # fmt: skip


class LogfireSource(PlatformSource):
    token: Text | None = None

    def fetch(self, name: str, start: datetime, end: datetime | None, window: Window) -> Iterator[Row]:
        token = self.token or os.environ.get("LOGFIRE_READ_TOKEN")
        if not token:
            raise InputError(f"{name}: Logfire needs a read token. Set LOGFIRE_READ_TOKEN.")
        return self.assemble(name, self._spans(token, start, end, window.ids))

    def _of_ids(self, ids: Sequence[str]) -> str:
        """Return the SQL condition for the whole traces that have one of these ids, or whose session has."""
        part = "user" if self.conversation else "conversation"
        keys = [*KEYS[part], *(key for name, key in self.attributes if key and name == part)]
        columns = ["trace_id", *(f"attributes->>{_quoted(key)}" for key in keys)]
        named = " OR ".join(f"({column}) IN ({', '.join(map(_quoted, ids))})" for column in columns)
        return f"\n  AND trace_id IN (SELECT trace_id FROM records WHERE {named})"

    def _spans(self, token: str, start: datetime, end: datetime | None, ids: Sequence[str]) -> Iterator[dict[str, Any]]:
        """Yield every span. The API has no cursor, so a page starts after the last (time, trace, span) seen."""
        from logfire.query_client import LogfireQueryClient

        # The user and the session are often set on the request's span, which says nothing about a model.
        keys = (*_MODEL_ATTRIBUTES, *KEYS["user"], *KEYS["conversation"], *(key for _, key in self.attributes if key))
        wanted = " OR ".join(f"attributes->>{_quoted(key)} IS NOT NULL" for key in keys)
        of_ids = self._of_ids(ids) if ids else ""
        options = {
            "max_timestamp": end,
            "limit": min(self.page_size or 2000, 10_000),
            "environment": self.environments or None,
        }
        responses: list[Any] = []
        after, last_span = "", None
        url = http.logfire_url(token, self.url)
        with LogfireQueryClient(token.strip(), url, event_hooks={"response": [responses.append]}) as client:
            while True:
                sql = _QUERY.format(ours=EXPERIMENT_ENVIRONMENT, wanted=wanted, of_ids=of_ids, after=after)
                if not (page := _page(client, responses, sql=sql, min_timestamp=start, **options)):
                    return
                yield from page
                time, trace, span = (str(page[-1][key]) for key in ("start_timestamp", "trace_id", "span_id"))
                if not re.fullmatch(r"[\w:.+ -]+", time + trace + span) or (trace, span) == last_span:
                    raise ServiceError("Logfire's pages do not advance, so the window cannot be read whole.")
                start, last_span = (read_time(time) or start) - timedelta(seconds=1), (trace, span)
                later = f"trace_id > '{trace}' OR (trace_id = '{trace}' AND span_id > '{span}')"
                after = f"\n  AND (start_timestamp > '{time}' OR (start_timestamp = '{time}' AND ({later})))"


def _quoted(text: str) -> str:
    """Return a text as a SQL literal. Logfire's API takes no parameters."""
    return "'" + text.replace("'", "''") + "'"


def _page(client: Any, responses: list[Any], **query: Any) -> list[dict[str, Any]]:
    """Return one query's rows, with retries. The SDK's errors carry no status, so its hook fills `responses`."""
    answer: Any = None

    def send() -> Any:
        nonlocal answer
        responses.clear()
        try:
            answer = client.query_json_rows(**query)
        except Exception:
            if not responses or responses[-1].is_success:  # no answer, or one that broke off
                raise
        return responses[-1]

    status = http.with_retries("Logfire", send, Exception).status_code
    if answer is None:
        raise ServiceError(f"Logfire did not answer the query (status {status}). Check the URL.")
    rows: list[dict[str, Any]] = answer["rows"]
    return rows
