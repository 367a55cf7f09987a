"""The `tool_choice` signal: a call, or a label, differs from what similar requests got."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from pydantic import Field

from tracegold.util.text import counted, matches_any
from tracegold.util.values import leaves
from tracegold_miner.causes import Cause, Grouping, with_small_ones_merged
from tracegold_miner.drafts.draft import NO_TOOL
from tracegold_miner.rows import Blame, Finding, FlaggedRow, Interaction
from tracegold_miner.signals.base import Verdict
from tracegold_miner.signals.fragments import is_request
from tracegold_miner.signals.labels import DimensionSettings, LabelReader
from tracegold_miner.text.tool_predictor import FEWEST_FOR_A_LABEL, FEWEST_MESSAGES, Dispute, Example, ToolPredictor

if TYPE_CHECKING:
    from tracegold_miner.grouping.topics import Topics
    from tracegold_miner.sanitise.safe_to_show import SafeToShow
    from tracegold_miner.scan.summary import Summary

_MOST_SCREENED, _SHARE_OF_AN_ENDLESS_LOG = 0.25, 0.02
_AN_ID = re.compile(r"(?=.*\d)(?!\d{4}-\d\d-\d\d)[\w#-]{5,}")


class ToolChoiceSettings(DimensionSettings):
    threshold: float = Field(default=0.35, gt=0)
    max_embedded: int = Field(default=15_000, ge=0)


@dataclass
class _Learnt:
    predictor: ToolPredictor
    share: float
    """Of the rows outside the sample, the most that may be embedded."""


def is_single_request(row: Interaction) -> bool:
    """Whether the turn's own message decides its tools, as far as the log shows."""
    before = row.previous
    if before is None or not (before.response or before.tools):
        return True
    if not row.tools:  # what was looked up earlier may have been enough
        return False
    if "?" in (before.response or "") and not is_request(row.message):
        return False
    # An id that the user did not just give has come from an earlier turn or a result.
    used = (str(value) for step in row.tools for _, value in leaves(step.arguments))
    return all(value.casefold() in row.message.casefold() for value in used if _AN_ID.fullmatch(value))


class ToolChoiceSignal(LabelReader):
    """For an agent suite it judges the tools that ran. For a classification suite, the label or else the prediction."""

    Settings = ToolChoiceSettings
    settings: ToolChoiceSettings
    learnt: _Learnt | None
    sample_size = 6000
    descriptions = {
        "wrong_tool": "got {got}, where similar requests get {usual}",
        "no_tool": "got no tool, where similar requests get {usual}",
        "needless_tool": "got {got}, where similar requests get no tool",
        "odd_prediction": "predicted as {got}, where similar texts are {usual}",
        "doubtful_label": "labelled {got} by a person, where similar texts are {usual}",
    }

    def group(self, buckets: Sequence[Cause], summary: Summary, topics: Topics, safe: SafeToShow) -> Grouping:
        """Name the tools in each description, and merge the mix-ups that were seen only once."""
        causes = []
        for bucket in buckets:
            got, _, usual = bucket.category.partition("≠")
            causes.append(replace(bucket, description=bucket.description.format(got=got, usual=usual or got)))
        return Grouping(
            with_small_ones_merged(causes, 2, lambda kind: f"{kind.replace('_', ' ')}, each seen only once")
        )

    def _example(self, row: Interaction) -> Example | None:
        """Return None for a row whose text alone should not decide what it gets."""
        if not self.is_for_agent:
            label = self.labels(row.prediction if row.label is None else row.label).get(self.main_dimension)
            return Example(row.message, (label,), row) if label else None
        asked_back = not row.tools and (row.response or "").rstrip().endswith("?")
        if row.lost_call or asked_back or not is_single_request(row) or self.context.is_fragment(row):
            return None
        tools = sorted({step.tool for step in row.tools})
        if neutral := self.context.project.config.routing.neutral_tools:
            tools = [tool for tool in tools if not matches_any(tool, neutral)] or tools
        return Example(row.message, tuple(tools) or (NO_TOOL,), row)

    def fit(self, sample: Sequence[Interaction]) -> _Learnt | None:
        predictor = ToolPredictor.learn(filter(None, map(self._example, sample)), self.context.embed)
        if predictor is None or not predictor.reliable:
            self.counts["too_few" if predictor is None else "unpredictable"] = 1
            return None
        predictor.confirms = True
        share = self.settings.max_embedded / self.expected_rows if self.expected_rows else _SHARE_OF_AN_ENDLESS_LOG
        return _Learnt(predictor, min(share, _MOST_SCREENED))

    def judge_batch(self, rows: Sequence[Interaction]) -> list[Verdict]:
        verdicts: list[Verdict] = [None] * len(rows)
        if self.learnt is None:
            return verdicts
        examples: dict[int, Example] = {}
        for index, row in enumerate(rows):
            try:
                if example := self._example(row):
                    examples[index] = example
            except Exception as error:  # from the user's own fragment filter
                verdicts[index] = error
        predictor = self.learnt.predictor
        screened = zip(examples, predictor.screen(list(examples.values())), strict=True)
        leads = {index: lead for index, lead in screened if lead is not None}
        self.counts["too_rare"] += len(examples) - len(leads)
        likeliest = sorted((index for index in leads if leads[index] > 0), key=lambda index: -leads[index])
        chosen = self._within_budget(self.learnt, {index: examples[index] for index in likeliest}, len(rows))
        disputes = predictor.confirm(list(chosen.values()), self.context.embed, self.settings.threshold)
        for index in leads:
            verdicts[index] = ()
        for (index, example), dispute in zip(chosen.items(), disputes, strict=True):
            if dispute:
                verdicts[index] = [self._finding(rows[index], example, dispute)]
        return verdicts

    def _within_budget(self, learnt: _Learnt, suspects: dict[int, Example], batch_size: int) -> dict[int, Example]:
        """Keep as many suspects, the likeliest first, as this batch may embed. Those in the sample cost nothing."""
        if self.context.embed is None:
            return suspects
        unseen = [n for n, each in suspects.items() if not learnt.predictor.has_seen(each.message)]
        passed_over = set(unseen[math.floor(learnt.share * batch_size + 0.5) :])
        self.counts["passed_over"] += len(passed_over)
        return {n: each for n, each in suspects.items() if n not in passed_over}

    def _finding(self, row: Interaction, example: Example, dispute: Dispute) -> Finding:
        usual, got = dispute.label, "+".join(example.labels)
        why = f"similar requests usually get {usual} (score {dispute.margin:.2f})"
        if not self.is_for_agent:
            kind = "odd_prediction" if row.label is None else "doubtful_label"
            labels = {self.main_dimension: usual}
            finding = self.finding(kind, f"{got}≠{usual}", row, labels, why)
            finding = replace(finding, by_person=False, observed={self.main_dimension: got})
        else:
            kind = "needless_tool" if usual == NO_TOOL else "no_tool" if got == NO_TOOL else "wrong_tool"
            category = {"needless_tool": got, "no_tool": usual}.get(kind, f"{got}≠{usual}")
            expected = {"tools": [] if usual == NO_TOOL else [usual]}
            finding = Finding(kind, category, expected, why=why, step=0, blame=Blame.AGENT)
        return replace(finding, score=dispute.margin, priority=min(1, dispute.margin / 2))

    def evidence(self, entry: FlaggedRow) -> list[tuple[Interaction, str]]:
        like = self.learnt.predictor.nearest(entry.message, self.context.embed) if self.learnt else []
        return [(each.row, "+".join(each.labels)) for each in like]

    def notes(self, counts: Counter[str]) -> list[str]:
        what = "tools" if self.is_for_agent else "labels or predictions"
        if counts["too_few"]:
            return [
                f"tool_choice has too few rows to judge. It needs {FEWEST_MESSAGES} different messages, and two {what} "
                f"with {FEWEST_FOR_A_LABEL} messages each. Widen the window."
            ]
        if counts["unpredictable"]:
            return [f"tool_choice judged nothing, since the messages do not tell which {what} they get."]
        rare = (
            f"tool_choice could not judge {counted(counts['too_rare'], 'row')}, whose {what} have fewer than "
            f"{FEWEST_FOR_A_LABEL} different messages in its sample."
        )
        skipped = f"tool_choice passed over {counted(counts['passed_over'], 'weaker suspect')}. Raise `max_embedded`."
        return [note for note, count in ((rare, counts["too_rare"]), (skipped, counts["passed_over"])) if count]
