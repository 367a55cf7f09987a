"""The metrics of each kind of suite."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from tracegold.config.suites import Kind
from tracegold_eval.metrics.agent import AgentMetrics
from tracegold_eval.metrics.base import MetricSet
from tracegold_eval.metrics.classification import ClassificationMetrics
from tracegold_eval.metrics.routing import RoutingMetrics
from tracegold_eval.record import RunRecord


def metric_set(kind: Kind, settings: Mapping[str, Any], repeat: int) -> MetricSet:
    kinds = {"routing": RoutingMetrics, "classification": ClassificationMetrics, "agent": AgentMetrics}
    return kinds[kind](settings, repeat)


def metric_set_of(record: RunRecord) -> MetricSet:
    return metric_set(record.kind, record.settings, record.repeat)
