"""The `tool_choice` signal: a call, or a label, differs from what like requests got."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pydantic import Field

from tracegold.util.globs import matches
from tracegold.util.text import counted
from tracegold_miner.language.witness import FEWEST_FOR_A_LABEL, FEWEST_MESSAGES, Dispute, Example, Witness
from tracegold_miner.model.draft import NO_TOOL
from tracegold_miner.model.finding import Blame, Entry, Finding
from tracegold_miner.model.interaction import Interaction
from tracegold_miner.signals.base import Verdict
from tracegold_miner.signals.label import DimensionSettings, LabelReader

_MOST_SCREENED, _SHARE_OF_AN_ENDLESS_LOG = 0.25, 0.04


class ToolChoiceSettings(DimensionSettings):
    threshold: float = Field(default=0.4, gt=0)
    max_embedded: int = Field(default=30_000, ge=0)


@dataclass
class _Learnt:
    witness: Witness
    share: float
    """Of the rows outside the sample, the most that may be embedded."""


class ToolChoiceSignal(LabelReader):
    """For an agent suite it judges the tools that ran. For a classification suite, the label or else the prediction."""

    Settings = ToolChoiceSettings
    settings: ToolChoiceSettings
    learnt: _Learnt | None
    sample_size = 8000
    descriptions = {
        "wrong_tool": "like requests get the first tool, and these got the second",
        "no_tool": "like requests get this tool, and these got none",
        "needless_tool": "like requests get no tool, and these got one",
        "odd_prediction": "like texts get the first label, and these were given the second",
        "doubtful_label": "a person's label may be wrong: like texts get the first, and these have the second",
    }

    def _example(self, row: Interaction) -> Example | None:
        """Return None for a row whose text alone should not decide what it gets."""
        if not self.is_for_agent:
            label = self.labels(row.prediction if row.label is None else row.label).get(self.main_dimension)
            return Example(row.message, (label,), row) if label else None
        asked_back = not row.tools and (row.response or "").rstrip().endswith("?")
        if row.lost_call or asked_back or self.is_fragment(row):
            return None
        tools = sorted({step.tool for step in row.tools})
        if neutral := self.context.project.config.routing.neutral_tools:
            tools = [tool for tool in tools if not matches(tool, neutral)] or tools
        return Example(row.message, tuple(tools) or (NO_TOOL,), row)

    def fit(self, sample: Sequence[Interaction]) -> _Learnt | None:
        witness = Witness.learn(filter(None, map(self._example, sample)), self.context.embed)
        if witness is None or not witness.reliable:
            self.counts["too_few" if witness is None else "unpredictable"] = 1
            return None
        self.counts["learnt"] = witness.size
        share = self.settings.max_embedded / self.expected_rows if self.expected_rows else _SHARE_OF_AN_ENDLESS_LOG
        return _Learnt(witness, min(share, _MOST_SCREENED))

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
        for index, dispute in self._disputes(self.learnt, examples, len(rows)).items():
            is_slip = dispute.margin >= self.settings.threshold
            verdicts[index] = [self._finding(rows[index], examples[index], dispute)] if is_slip else ()
        return verdicts

    def _disputes(self, learnt: _Learnt, examples: dict[int, Example], batch_size: int) -> dict[int, Dispute]:
        """Screen every example by its words. Then ask the embedder about the most suspect, and let the others pass."""
        witness, embed = learnt.witness, self.context.embed

        def ask(indexes: Sequence[int], use_embedder: bool) -> dict[int, Dispute]:
            scores = witness.scores([examples[n].message for n in indexes], embed if use_embedder else None)
            asked = (
                (n, witness.dispute(witness.with_repeats(each, examples[n]), examples[n].labels))
                for n, each in zip(indexes, scores, strict=True)
            )
            return {n: dispute for n, dispute in asked if dispute}

        disputes = ask(list(examples), use_embedder=False)
        if embed is None:
            return disputes
        suspects = [n for n, each in disputes.items() if each.margin > 0 and not witness.has_seen(examples[n].message)]
        suspects.sort(key=lambda n: -disputes[n].margin)
        chosen = suspects[: math.floor(learnt.share * batch_size + 0.5)]
        self.counts.update(embedded=len(chosen), passed_over=len(suspects) - len(chosen))
        return disputes | {n: disputes[n]._replace(margin=0) for n in suspects} | ask(chosen, use_embedder=True)

    def _finding(self, row: Interaction, example: Example, dispute: Dispute) -> Finding:
        usual, got = dispute.label, "+".join(example.labels)
        why = f"like requests usually get {usual} (score {dispute.margin:.2f})"
        if not self.is_for_agent:
            kind = "odd_prediction" if row.label is None else "doubtful_label"
            labels = {self.main_dimension: usual}
            finding = self.finding(kind, f"{usual}→{got}", row, labels, why)
            finding = replace(finding, by_person=False, observed={self.main_dimension: got})
        else:
            kind = "needless_tool" if usual == NO_TOOL else "no_tool" if got == NO_TOOL else "wrong_tool"
            category = {"needless_tool": got, "no_tool": usual}.get(kind, f"{usual}→{got}")
            expected = {"tools": [] if usual == NO_TOOL else [usual]}
            finding = Finding(kind, category, expected, why=why, step=0, blame=Blame.AGENT)
        return replace(finding, score=dispute.margin, priority=min(1, dispute.margin / 2))

    def evidence(self, entry: Entry) -> list[tuple[Interaction, str]]:
        like = self.learnt.witness.nearest(entry.message, self.context.embed) if self.learnt else []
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
        learnt = f"tool_choice learnt from {counted(counts['learnt'], 'different message')}"
        if self.context.embed is None:
            return [f"{learnt}, by their words."]
        rest = f" {counts['passed_over']:,} weaker suspects were passed over." if counts["passed_over"] else ""
        more = f" It screened the other rows by their words, and embedded {counts['embedded']:,} of them.{rest}"
        return [f"{learnt}, all embedded.{more if counts['embedded'] or rest else ''}"]
