"""The read pass: one partition's rows, through every signal, into a summary."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from zlib import crc32

from tracegold.config.schema import SignalConfig
from tracegold.project import Project
from tracegold.routing.router import Router
from tracegold.routing.routes import Route
from tracegold.usercode.silence import silenced
from tracegold_miner.model.finding import Entry, Finding
from tracegold_miner.model.interaction import Interaction, Row, Unreadable
from tracegold_miner.scan.summary import AGENT_SAMPLE_ROWS, NO_CEILING, SAMPLE_ROWS, BucketKey, Sample, Summary
from tracegold_miner.signals import labels, routing, trajectory
from tracegold_miner.signals.base import Scan, Verdict, row_by_row
from tracegold_miner.signals.fragments import fragment_filter
from tracegold_miner.sources.base import Partition

LONGEST_DRAFT = 20_000
"""Characters. A longer message is counted in its group, and is not drafted."""

_BY_PRECEDENCE = ("no_signal", "agreed", "fragment", "flagged", "errored")
_AGREED, _FRAGMENT, _FLAGGED, _ERRORED = 1, 2, 3, 4
_BATCH_ROWS, _BATCH_CHARACTERS = 1000, 4_000_000
Ceilings = Mapping[BucketKey | None, int]


def _batches(rows: Iterator[Row]) -> Iterator[tuple[list[Row], list[Interaction]]]:
    every: list[Row] = []
    good: list[Interaction] = []
    size = 0
    for row in rows:
        every.append(row)
        if isinstance(row, Interaction):
            good.append(row)
            size += len(row.message)
        if len(every) == _BATCH_ROWS or size > _BATCH_CHARACTERS:
            yield every, good
            every, good, size = [], [], 0
    if every:
        yield every, good


class Scanner:
    """The project's signals, loaded once in each process."""

    def __init__(self, project: Project) -> None:
        config = project.config
        project.use("signals")
        self._project = project
        self._kinds = [config.suites[signal.suite].kind for signal in config.signals]
        self.router = Router.of(project) if "routing" in self._kinds else None
        self._routes = routing.Routes(project, self.router)
        self._is_fragment = fragment_filter(project)
        self._scans = [self._scan_for(signal, index) for index, signal in enumerate(config.signals)]

    def _scan_for(self, signal: SignalConfig, index: int) -> Scan:
        project, suite = self._project, self._project.config.suites[signal.suite]
        if signal.kind in ("routing", "sample", "rephrase") and not project.config.routing.categories:
            raise project.error(
                ("signals", index), "this signal needs `routing.categories`, such as {email: [email_*]}."
            )
        built_in: dict[str, Callable[[], Scan]] = {
            "routing": lambda: routing.routing(self._routes),
            "sample": lambda: routing.sample(self._routes),
            "rephrase": lambda: routing.rephrase(self._routes, signal.within, self._is_fragment),
            "label": lambda: row_by_row(labels.LabelSignal(signal, suite).judge),
            "feedback": lambda: row_by_row(labels.FeedbackSignal(signal, suite).judge),
            "trajectory": lambda: row_by_row(trajectory.TrajectorySignal(signal).judge),
        }
        if signal.kind in built_in:
            return built_in[signal.kind]()
        return row_by_row(project.plugin(signal.kind, "judge", signal.options, "signals", index, "kind"))

    def scan(
        self,
        partition: Partition,
        ceilings: Ceilings,
        on_outcomes: Callable[[bytes], object] | None = None,
        on_progress: Callable[[int], None] | None = None,
    ) -> Summary:
        summary = Summary()
        summary.background.ceiling = ceilings.get(None, NO_CEILING)
        with silenced():
            for rows, good in _batches(partition.rows()):
                outcomes = self._judge(good, summary, ceilings)
                summary.outcomes.update(outcomes)
                for row in rows if len(good) < len(rows) else ():
                    if isinstance(row, Unreadable):
                        summary.outcomes["unreadable"] += 1
                        summary.note_problem(
                            "unreadable",
                            row.why,
                            row.place if row.id.startswith(row.place) else f"{row.place} (id {row.id})",
                        )
                if on_outcomes:
                    judged = iter(outcomes)
                    lines = (
                        {"id": row.id, "outcome": next(judged) if isinstance(row, Interaction) else "unreadable"}
                        for row in rows
                    )
                    on_outcomes("".join(json.dumps(line) + "\n" for line in lines).encode())
                if on_progress:
                    on_progress(len(rows))
                summary.trim()
        summary.background.items()
        for sample in summary.buckets.values():
            sample.items()
        return summary

    def _judge(self, rows: Sequence[Interaction], summary: Summary, ceilings: Ceilings) -> list[str]:
        self._routes.begin(rows)
        ranks = [0] * len(rows)
        faults: list[tuple[int, int, Sequence[Finding]]] = []
        for signal, scan in enumerate(self._scans):
            filtered = self._kinds[signal] == "routing"
            for index, verdict in enumerate(scan(rows)):
                if verdict is None:
                    continue
                rank = _AGREED if verdict == () else self._rank(rows[index], verdict, filtered, summary, ranks[index])
                if rank > ranks[index]:
                    ranks[index] = rank
                if verdict and rank in (_FLAGGED, _AGREED) and not isinstance(verdict, BaseException):
                    faults.append((signal, index, verdict))
        for signal, index, findings in faults:
            if ranks[index] != _ERRORED:
                self._keep(signal, rows[index], findings, summary, ceilings, ranks[index])
        self._count_traffic(rows, ranks, summary)
        return [_BY_PRECEDENCE[rank] for rank in ranks]

    def _rank(self, row: Interaction, verdict: Verdict, filtered: bool, summary: Summary, so_far: int) -> int:
        if not isinstance(verdict, BaseException):
            if not verdict or not any(finding.is_fault for finding in verdict):
                return _AGREED
            try:
                return _FRAGMENT if filtered and verdict[0].inputs is None and self._is_fragment(row) else _FLAGGED
            except Exception as error:
                verdict = error
        if so_far != _ERRORED:
            summary.note_problem("errored", type(verdict).__name__, f"id {row.id}")
        return _ERRORED

    def _keep(
        self,
        signal: int,
        row: Interaction,
        findings: Sequence[Finding],
        summary: Summary,
        ceilings: Ceilings,
        outcome: int,
    ) -> None:
        kind = self._kinds[signal]
        # A sample of good rows goes by the words alone, so that it is the same from one window to the next.
        scatter = crc32(f"{row.id if findings[0].is_fault else ''}{row.message}".encode())
        for finding in findings:
            sample = summary.buckets.get((signal, finding.kind, finding.category))  # type: ignore[call-overload]
            if sample is None:
                key = BucketKey(signal, str(finding.kind), str(finding.category))
                size = AGENT_SAMPLE_ROWS if kind == "agent" or not finding.is_fault else SAMPLE_ROWS
                sample = summary.buckets.setdefault(key, Sample(size, ceilings.get(key, NO_CEILING)))
            sample.seen += 1
            rank = round((1 - finding.priority) * 10**6) << 32 | scatter
            if rank > sample.ceiling or len(row.message) > LONGEST_DRAFT:
                continue
            if not finding.is_fault and kind == "routing" and (outcome != _AGREED or self._is_fragment(row)):
                continue
            light = row if kind == "agent" or not (row.response or row.tools) else row.without_answer()
            sample.add(Entry(rank, row.id, row.message, light, finding, self._routes.context(row), len(findings)))

    def _count_traffic(self, rows: Sequence[Interaction], ranks: Sequence[int], summary: Summary) -> None:
        routes = self._routes
        for names, count in Counter(routes.tool_names).items():
            summary.tools.update(dict.fromkeys(names, count))
        for implied, count in Counter(routes.implied).items():
            summary.categories.update(dict.fromkeys(implied, count))
        summary.newest = max(filter(None, [summary.newest, *[row.time for row in rows]]), default=None)
        if not routes.was_routed:
            return
        judged = [
            (row, implied, answer[0] != implied)
            for row, implied, answer, rank in zip(rows, routes.implied, routes.answers, ranks, strict=True)
            if type(answer) is Route and rank != _FRAGMENT and rank != _ERRORED
        ]
        for (implied, disagreed), count in Counter([entry[1:] for entry in judged]).items():
            summary.routed.update({(category, disagreed): count for category in ("", *implied)})
        summary.agents.update(answer for answer in set(routes.answers) if type(answer) is Route and answer.agent)
        background = summary.background
        for row, implied, disagreed in judged:
            if not disagreed:
                background.seen += 1
                if (rank := crc32(f"{row.id}{row.message}".encode())) <= background.ceiling:
                    background.add((rank, row.id, row.message[:500], implied))
