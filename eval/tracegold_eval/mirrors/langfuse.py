"""A run as a Langfuse experiment, on a dataset that is kept in step with the YAML."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Any
from urllib.parse import quote

from langfuse.api import CreateScoreRequest, DatasetStatus, NotFoundError, ScoreDataType
from langfuse.api.core import ApiError, RequestOptions

from tracegold.errors import ServiceError
from tracegold.services import http
from tracegold.services.platforms import EXPERIMENT_ENVIRONMENT
from tracegold.util.values import digest
from tracegold_eval import tracing
from tracegold_eval.history import store
from tracegold_eval.history.compare import with_open_cases
from tracegold_eval.mirrors import otlp
from tracegold_eval.mirrors.otlp import counted_once
from tracegold_eval.record import Attempt, CaseResult, Receipt, RunRecord, Span
from tracegold_eval.scoring import BUILT_IN_EVALUATORS, metric_set_of

_ONCE: RequestOptions = {"max_retries": 0}  # the HTTP client has retried already
_SCORES_AT_ONCE = 100


def dataset_name(record: RunRecord) -> str:
    other_file = record.filters.get("dataset")
    return "-".join([record.project, record.suite, *([Path(other_file).stem] if other_file else [])])


def experiment_name(record: RunRecord) -> str:
    model = record.versions.get("model") or record.provider or record.versions.get("task") or record.suite
    parts = [model, record.versions.get("git", "no-git")[:7], record.started.replace("+00:00", "Z")]
    return " · ".join([*parts, *(["filtered"] if record.filters else [])])


def _item_id(record: RunRecord, result: CaseResult) -> str:
    """Return an item's id. It depends on the dataset's name, since ids are shared by a whole Langfuse project."""
    return digest(dataset_name(record), result.name, length=32)


class LangfuseMirror:
    name, flag = "Langfuse", "--langfuse"

    def __init__(self) -> None:
        self._client = http.Langfuse()
        self._client.check_version()
        self._takes_batches = True

    def send(self, record: RunRecord) -> str:
        """Send what has not been sent, and return a link."""
        with self._reporting("The dataset, the traces and the scores"):
            dataset = self._sync_dataset(record)
        link = f"{self._client.url}/project/{dataset.project_id}/datasets/{dataset.id}"
        with store.receipt(record, link) as receipt:
            self._send_spans(_spans(record, dataset.id), receipt)
            self._send_scores(list(_scores(record)), receipt)
        return f"{link}/runs/{otlp.span_id(record.id)}"

    @contextmanager
    def _reporting(self, missing: str) -> Iterator[None]:
        """Add to a failure what it kept from arriving."""
        try:
            with self._client.errors():
                yield
        except ServiceError as error:
            raise ServiceError(f"{error} {missing} did not arrive.") from None

    def _send_spans(self, spans: Iterator[otlp.Traced], receipt: Receipt) -> None:
        url = f"{self._client.url}/api/public/otel/v1/traces"
        bodies = otlp.batches(spans, {"service.name": "tracegold"})
        while left := bodies[receipt.span_batches :]:
            with self._reporting(f"Up to {sum(size for size, _ in left):,} spans, and all the scores,"):
                otlp.post(self._client.http, url, left[0][1], {"x-langfuse-ingestion-version": "4"})
            receipt.span_batches += 1

    def _send_scores(self, scores: Sequence[CreateScoreRequest], receipt: Receipt) -> None:
        """A batch that was partly rejected may be sent again, since a score replaces the one with its id."""
        while left := scores[receipt.scores :]:
            with self._reporting(f"Up to {len(left):,} of {len(scores):,} scores"):
                receipt.scores += self._send_first(left)

    def _send_first(self, scores: Sequence[CreateScoreRequest]) -> int:
        """Send as many scores as the server takes in one request, and return how many that was."""
        create = self._client.api.scores.create
        if not self._takes_batches:
            create(request=scores[0], request_options=_ONCE)  # the SDK documents only a list, and sends this as is
            return 1
        batch = list(scores[:_SCORES_AT_ONCE])
        try:
            answer = create(request=batch, request_options=_ONCE)
        except ApiError as error:
            if error.status_code != 400:
                raise
            self._takes_batches = False  # this is how a server from before batches answers a list
            return 0
        if rejected := getattr(answer, "rejected", 0):
            raise ServiceError(f"Langfuse rejected {rejected:,} of a batch of {len(batch):,} (207).")
        return len(batch)

    def _sync_dataset(self, record: RunRecord) -> Any:
        api, name = self._client.api, dataset_name(record)
        try:
            dataset = api.datasets.get(quote(name, safe=""), request_options=_ONCE)
            synced = dataset.metadata.get("tracegold_synced", "") if isinstance(dataset.metadata, dict) else ""
        except NotFoundError:
            dataset, synced = None, ""
        if dataset is None or synced < record.started:
            kept = dataset.metadata if dataset and isinstance(dataset.metadata, dict) else {}
            dataset = api.datasets.create(
                name=name,
                description=f"Mirrors {record.dataset['path']}. Edit that file, and not these items.",
                metadata={**kept, "tracegold_synced": record.started},
                request_options=_ONCE,
            )
        self._sync_items(record, is_latest=synced <= record.started)
        return dataset

    def _sync_items(self, record: RunRecord, is_latest: bool) -> None:
        """Update the dataset's items. An old run only adds those it needs, so that it cannot undo newer changes."""
        api, name = self._client.api, dataset_name(record)
        known: dict[str, Any] = {}
        for page in count(1):
            listed = api.dataset_items.list(dataset_name=name, page=page, limit=100, request_options=_ONCE)
            known |= {item.id: item for item in listed.data}
            if page >= listed.meta.total_pages:
                break

        def put(identity: str, inputs: Any, expected: Any, metadata: Any, active: bool) -> None:
            api.dataset_items.create(
                dataset_name=name,
                id=identity,
                input=inputs,
                expected_output=expected,
                metadata=metadata,
                status=DatasetStatus.ACTIVE if active else DatasetStatus.ARCHIVED,
                request_options=_ONCE,
            )

        for result in record.results:
            identity, content = _item_id(record, result), digest(result.inputs, result.expected_output, result.metadata)
            item = known.pop(identity, None)
            if item is None or (is_latest and (_digest_of(item) != content or item.status != DatasetStatus.ACTIVE)):
                metadata = {**result.metadata, "case": result.name, "tracegold_digest": content}
                put(identity, result.inputs, result.expected_output, metadata, active=is_latest)
        for item in known.values() if is_latest and not record.filters else ():
            if item.status == DatasetStatus.ACTIVE and _digest_of(item):  # items that people added are theirs
                put(item.id, item.input, item.expected_output, item.metadata, active=False)


def _digest_of(item: Any) -> str | None:
    return item.metadata.get("tracegold_digest") if isinstance(item.metadata, dict) else None


def _ids(record: RunRecord, result: CaseResult, number: int) -> tuple[str, str]:
    """Return the ids of one attempt's trace and root span."""
    return digest(record.id, result.name, number, length=32), otlp.span_id(record.id, result.name, number, "root")


def _spans(record: RunRecord, dataset_id: str) -> Iterator[otlp.Traced]:
    metadata: dict[str, Any] = {**record.versions, "run": record.id, "dataset_digest": record.dataset.get("digest")}
    metadata |= {"filters": record.filters} if record.filters else {}
    for result, number, attempt in otlp.attempts_of(record):
        trace, root = _ids(record, result, number)
        shared = {
            "langfuse.environment": EXPERIMENT_ENVIRONMENT,
            "langfuse.trace.name": result.name,
            "langfuse.experiment.id": otlp.span_id(record.id),
            "langfuse.experiment.name": experiment_name(record),
            "langfuse.experiment.metadata": otlp.as_json(metadata),
            "langfuse.experiment.dataset.id": dataset_id,
            "langfuse.experiment.item.id": _item_id(record, result),
            "langfuse.experiment.item.root_observation_id": root,
        }
        attributes = shared | _root_attributes(result, attempt)
        end = otlp.end_of(attempt)
        yield trace, Span(root, None, result.name, "tracegold", attempt.start, end, attributes, attempt.error)
        priced = {span.id: span.attributes.get("operation.cost") for span in tracing.model_calls(attempt.spans)}
        for span in otlp.under(root, counted_once(attempt.spans, {"langfuse.observation.type": "span"})):
            yield trace, replace(span, attributes=span.attributes | shared | _cost(priced.get(span.id)))


def _cost(amount: float | None) -> dict[str, Any]:
    """Copy a span's cost to the attributes that Langfuse reads, which do not include `operation.cost`."""
    if amount is None:
        return {}
    return {"langfuse.observation.cost_details": otlp.as_json({"total": amount}), "gen_ai.usage.cost": float(amount)}


def _root_attributes(result: CaseResult, attempt: Attempt) -> dict[str, Any]:
    attributes = {
        "langfuse.observation.input": otlp.as_json(result.inputs),
        "langfuse.observation.output": otlp.as_json(attempt.output),
        "langfuse.experiment.item.expected_output": otlp.as_json(result.expected_output),
        "langfuse.experiment.item.metadata": otlp.as_json(result.metadata),
    }
    if attempt.error:
        attributes |= {"langfuse.observation.level": "ERROR", "langfuse.observation.status_message": attempt.error}
    if attempt.cost_usd and tracing.usage(attempt.spans)[0] is None:  # the task reported its own cost
        attributes |= {"langfuse.observation.type": "generation", **_cost(attempt.cost_usd)}
    return attributes


def _scores(record: RunRecord) -> Iterator[CreateScoreRequest]:
    """Yield the scores that someone would chart. A built-in check that failed is in the comment on `passed`."""

    def score(name: str, value: bool | float | str, comment: str | None, **subject: Any) -> CreateScoreRequest:
        kind = "BOOLEAN" if isinstance(value, bool) else "CATEGORICAL" if isinstance(value, str) else "NUMERIC"
        return CreateScoreRequest(
            id=digest(record.id, name, subject, length=32),
            name=name,
            value=value if isinstance(value, str) else float(value),
            data_type=ScoreDataType(kind),
            comment=comment,
            environment=EXPERIMENT_ENVIRONMENT,
            timestamp=datetime.fromisoformat(record.started),
            **subject,
        )

    for result, number, attempt in otlp.attempts_of(record):
        trace, root = _ids(record, result, number)
        of_attempt = {"trace_id": trace, "observation_id": root}
        yield score("passed", attempt.passed, "; ".join(attempt.problems()) or None, **of_attempt)
        yield score("outcome", result.outcome, None, **of_attempt)
        for name, check in attempt.checks.items():
            if name == "rubric" or check.evaluator not in BUILT_IN_EVALUATORS:
                yield score(name, check.value, check.reason, **of_attempt)
    run = otlp.span_id(record.id)
    broken = "; ".join(rule.rule for rule in record.gate.rules if not rule.passed)
    yield score("gate", record.gate.passed, broken or None, dataset_run_id=run)
    yield score("open_cases", record.cases["open"], None, dataset_run_id=run)
    metrics = with_open_cases(record).metrics
    for name in dict.fromkeys([metric_set_of(record).headline[0], "pass_rate", "judge_pass_rate", "cost_usd"]):
        if (value := metrics.get(name)) is not None:
            yield score(name, value, None, dataset_run_id=run)
