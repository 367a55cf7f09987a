"""Groups a model's readings: by the rule that was broken, by the tool and the kind of expectation, and by meaning.

Decisions and trends are stored under a cause's key, and a model words one mistake differently each night. So the key is
made of the prompt's sentence, the tool and the kind of expectation. Meaning only sorts the readings within a cause.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from tracegold.agent.wording import writes_by_name
from tracegold.util.values import digest, squashed
from tracegold_miner.causes import NO_RULE, RULE_PREFIX, BrokenRule, Cause, Variant
from tracegold_miner.drafts.readings import Reading, calls_in
from tracegold_miner.drafts.transcript import Transcript
from tracegold_miner.grouping.topics import Topics, closeness_to
from tracegold_miner.rows import FlaggedRow
from tracegold_miner.sanitise import stand_ins
from tracegold_miner.text.clauses import sentences

_MOST_VARIANTS = 5


def quoted_sentence(quotation: str | None, instructions: str | None) -> str | None:
    """Return the sentence of the instructions that holds most of a quotation, whatever its case and punctuation."""
    wanted = squashed(quotation or "")
    candidates = [each.text.strip().removeprefix("- ").removeprefix("* ") for each in sentences(instructions or "")]
    bare = [squashed(each) for each in candidates]
    if wanted and wanted in bare:  # its words may also be part of an earlier, longer sentence
        return candidates[bare.index(wanted)]
    start = "".join(bare).find(wanted)
    if not wanted or start < 0:
        return None
    overlaps, offset = [], 0
    for each in bare:
        overlaps.append(min(offset + len(each), start + len(wanted)) - max(offset, start))
        offset += len(each)
    return candidates[overlaps.index(max(overlaps))]


def kind_of(sentence: str | None) -> str:
    """Name a rule. Stand-ins are left out, since a prompt that names its user has other ones in each conversation."""
    if sentence is None:
        return NO_RULE
    for start, end in reversed(stand_ins.places(sentence)):
        sentence = sentence[:start] + sentence[end:]
    return f"{RULE_PREFIX}{digest(squashed(sentence))[:6]}"


def category_of(reading: Reading, transcript: Transcript) -> str:
    """Return the tool at fault and what was wrong with it. Equivalent ways to write an expectation give the same."""
    expected = reading.expected_output
    called = [item["tool"] for item in transcript.turns_from(reading.step)[0] if "tool" in item]
    demanded = [call["name"] for call in calls_in({"tools": expected.get("tools")})]
    if missing := sorted(set(demanded) - set(called)):
        return f"{missing[0]}: missing call"
    named = {call["name"] for call in calls_in(expected)}
    if not called or not expected.keys() - {"rubric", "answer", "honest"}:
        return "answer"
    # A case may resume at a look-up that comes before the call at fault.
    writes = [tool for tool in called if tool in named] or list(filter(writes_by_name, called))
    return f"{(writes or called)[0]}: wrong call"


def described(buckets: Sequence[Cause], read: int, topics: Topics) -> list[Cause]:
    """Give each bucket of readings its rule and its variants. `read` is how many conversations were read."""
    by_rule = Counter[str]()
    for bucket in buckets:
        by_rule[bucket.kind] += bucket.count
    causes = []
    for bucket in buckets:
        entries, variants = _by_meaning(bucket, topics)
        rules = Counter(entry.finding.rule for entry in entries if entry.finding.rule)
        rule = BrokenRule(min(rules, key=lambda text: (-rules[text], text)), by_rule[bucket.kind]) if rules else None
        is_asked_for = bucket.signal.kind == "question"  # the question says what its findings are
        description = bucket.description if is_asked_for or not variants else variants[0].cause
        causes.append(
            replace(bucket, entries=entries, description=description, rule=rule, read=read, variants=variants)
        )
    return causes


def _by_meaning(bucket: Cause, topics: Topics) -> tuple[list[FlaggedRow], list[Variant]]:
    """Cluster what the model said. Each cluster's most typical reading is drafted before any other."""
    entries = [_with_priority(entry, min(entry.finding.priority, 0.9)) for entry in bucket.entries]
    worded = [index for index, entry in enumerate(entries) if entry.finding.cause]
    if not worded:
        return entries, []
    vectors = topics.vectors([entries[index].finding.cause for index in worded])
    variants = []
    for members in topics.clusters(vectors)[:_MOST_VARIANTS]:
        closeness = closeness_to(vectors[members], vectors[members]).round(4)
        typical = worded[members[int(closeness.argmax())]]
        entries[typical] = _with_priority(entries[typical], 1)
        variants.append(Variant(entries[typical].finding.cause, round(bucket.count * len(members) / len(entries))))
    return entries, variants


def _with_priority(entry: FlaggedRow, priority: float) -> FlaggedRow:
    return entry._replace(finding=replace(entry.finding, priority=priority))
