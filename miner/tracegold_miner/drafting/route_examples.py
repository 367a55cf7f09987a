"""Picks sanitised messages with their right route, for a router that is mended by examples and not by keywords."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from tracegold_miner.drafting.drafted_rows import DraftedRows
from tracegold_miner.drafting.drafter import Drafter
from tracegold_miner.language.vocabulary import content_words, similarity
from tracegold_miner.model.draft import Draft
from tracegold_miner.model.finding import Entry
from tracegold_miner.model.fix import RouteExample
from tracegold_miner.model.group import Group
from tracegold_miner.store.decisions import Decision

_WANTED, _LONGEST, _TOO_ALIKE = 3, 300, 0.6
_GROUPS_TOPPED_UP, _CONSIDERED = 10, 50
"""A message that no draft holds costs a pass of the name model, so only the heaviest groups get such."""


def add_examples(
    groups: Sequence[Group], pending: Mapping[str, Draft], drafter: Drafter, decisions: Sequence[Decision]
) -> None:
    """Use each group's pending drafts, and then other rows, which are sanitised as drafts are and not stored.

    A row that was decided is never used: it is either a test case, or was found to be no good.
    """
    closed, decided = {each.group for each in decisions if each.whole_group}, {each.draft for each in decisions}
    drafted = DraftedRows(drafter, groups, decisions, pending.values())
    groups = [group for group in groups if group.by_topic and group.key not in closed]
    for group in groups:
        _extend(group, (pending[each] for each in group.drafts if each in pending))
    rows = [(group, entry) for group in groups[:_GROUPS_TOPPED_UP] for entry in _varied(group, drafted)]
    drafter.warm(rows)
    for group, entry in rows:
        draft = drafter.draft_where(group, entry, lambda _inputs: True)
        _extend(group, [draft] if draft and draft.id not in decided and draft.id not in pending else [])


def _extend(group: Group, drafts: Iterable[Draft]) -> None:
    """Nobody reviews an example, so a draft in a language that no detector covers is left out."""
    for draft in drafts:
        message, categories = draft.case.inputs.get("message"), draft.case.expected_output.get("categories")
        is_fit = isinstance(categories, list) and not draft.uncovered and draft.reproduces is not False
        is_new = all(message != each.message for each in group.fix_examples) and len(group.fix_examples) < _WANTED
        if is_fit and is_new and isinstance(message, str) and len(message) <= _LONGEST:
            group.fix_examples += (RouteExample(message, tuple(map(str, categories or ()))),)


def _varied(group: Group, drafted: DraftedRows) -> list[Entry]:
    """Return as many short rows as the group lacks examples, unlike those and unlike each other."""
    said, chosen = [content_words(each.message) for each in group.fix_examples], list[Entry]()
    for entry in group.entries[:_CONSIDERED]:
        if len(said) < _WANTED and len(entry.message) <= _LONGEST and not drafted.names_of(group, entry):
            words = content_words(entry.message)
            if all(similarity(words, other) < _TOO_ALIKE for other in said):
                said.append(words)
                chosen.append(entry)
    return chosen
