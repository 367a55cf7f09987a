"""Guards: drafts of rows that are routed rightly, and that a careless change to the router would break."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from tracegold.config import SignalConfig
from tracegold.router import Categories, Question
from tracegold_miner.causes import Action, Cause, RouteExample
from tracegold_miner.drafts.draft import GUARD, Draft
from tracegold_miner.drafts.drafted_rows import DraftedRows
from tracegold_miner.drafts.drafter import Drafter
from tracegold_miner.drafts.store import Decision
from tracegold_miner.routing import fixes
from tracegold_miner.routing.routes import RouteStats
from tracegold_miner.routing.triggers import CannotProbe, OutOfProbes, Prober, is_accident
from tracegold_miner.rows import Finding, FlaggedRow, Interaction, Misroute
from tracegold_miner.sanitise import stand_ins
from tracegold_miner.signals.base import SignalContext
from tracegold_miner.text.examples import length_rank, pick_examples


def guard_entry(row: Interaction, categories: Categories, why: str, context: Categories | None = None) -> FlaggedRow:
    """Return a row as a guard that expects `categories`. `why` is shown to the reviewer."""
    route = {"categories": sorted(categories)}
    finding = Finding(GUARD, "", route, route, why, is_fault=False)
    return FlaggedRow(0, row.id, row.message, row, finding, context, 0, ())


def cause_for_guards(
    suite: str, category: str, description: str, entries: Sequence[FlaggedRow], trigger: str | None = None
) -> Cause:
    """Return the cause to file these guards under. Its texts are not sanitised, so they must be safe to show.

    Its key is made of the suite, the category and the trigger, and is never a fault's.
    """
    signal = SignalConfig.model_construct(kind=GUARD, suite=suite)
    return Cause(signal, 0, GUARD, category, list(entries), len(entries), description, trigger=trigger)


def is_only_in_stand_ins(word: str, message: str) -> bool:
    """Whether the word stands nowhere but in personal data, where a route that it gives is right only by chance."""
    replaced = stand_ins.places(message)
    return all(any(start <= at < end for start, end in replaced) for at, _ in fixes.occurrences(message, word))


def draft_guard(drafter: Drafter, cause: Cause, entry: FlaggedRow, holds: Callable[[Question], bool]) -> Draft | None:
    """Return a sanitised draft whose (message, context) satisfies `holds`, or None if no choice of stand-ins does.

    Nothing is stored. Give many rows to `Drafter.warm` first, which is far quicker.
    """
    return drafter.draft_where(
        cause, entry, lambda inputs: holds((inputs["message"], frozenset(inputs.get("context") or ()) or None))
    )


_WANTED, _LONGEST = 3, 300
_CAUSES_TOPPED_UP, _CONSIDERED = 10, 50
"""An example that is not yet a draft costs a pass of the name model, so only the heaviest causes get any."""


def with_examples(
    causes: Sequence[Cause], pending: Mapping[str, Draft], drafter: Drafter, decisions: Sequence[Decision]
) -> list[Cause]:
    """Return the causes, with `fix_examples` for each that was grouped by topic.

    They come from its pending drafts, and then from other rows, which are sanitised as drafts are and not stored. A
    row that was decided is never used: it is either a test case, or was found to be no good.
    """
    closed, decided = {each.group for each in decisions if each.whole_group}, {each.draft for each in decisions}
    drafted = DraftedRows(drafter, causes, decisions, pending.values())
    wanted = [cause for cause in causes if cause.by_topic and cause.key not in closed]
    drafts = {cause.key: [pending[each] for each in cause.drafts if each in pending] for cause in wanted}
    rows = [
        (cause, entry)
        for cause in wanted[:_CAUSES_TOPPED_UP]
        for entry in _varied(cause, _examples(drafts[cause.key]), drafted)
    ]
    drafter.warm(rows)
    for cause, entry in rows:
        draft = drafter.draft_where(cause, entry, lambda _inputs: True)
        if draft and draft.id not in decided and draft.id not in pending:
            drafts[cause.key].append(draft)
    return [replace(cause, fix_examples=_examples(drafts.get(cause.key, ()))) for cause in causes]


def _examples(drafts: Iterable[Draft]) -> tuple[RouteExample, ...]:
    """Nobody reviews an example, so a draft in a language that no detector covers is left out."""
    found: dict[str, RouteExample] = {}
    for draft in drafts:
        message, categories = draft.case.inputs.get("message"), draft.case.expected_output.get("categories")
        is_fit = not draft.uncovered and draft.reproduces is not False
        if is_fit and isinstance(categories, list) and isinstance(message, str) and len(message) <= _LONGEST:
            found.setdefault(message, RouteExample(message, tuple(map(str, categories))))
    return tuple(found.values())[:_WANTED]


def _varied(cause: Cause, examples: Sequence[RouteExample], drafted: DraftedRows) -> list[FlaggedRow]:
    """Return as many short rows as the cause lacks examples, unlike those and unlike each other."""
    considered = cause.entries[:_CONSIDERED]
    usable = [entry for entry in considered if len(entry.message) <= _LONGEST and not drafted.names_of(cause, entry)]
    shown = [each.message for each in examples]
    return pick_examples(usable, _WANTED - len(shown), unlike=shown)


_GUARDS, _FULLY_GUARDED = 3, 5
"""Each guard costs a pass of the name model, so only the heaviest keywords get three. The others get one."""
_ROWS_TESTED, _ROWS_OF_A_FORM = 30, 12
_LONGEST_GUARD = 120
_ROUNDS = 2
"""Each is one batch for the name model. The second replaces the guards that sanitising spoilt."""
_WHY = "the route and the tools agree"


@dataclass
class _Search:
    """One fault's guards so far. The entries of `cause` are the rows that are left to try."""

    fault: Cause
    cause: Cause
    word: str
    found: list[tuple[FlaggedRow, Draft]] = field(default_factory=list)

    @property
    def is_addition(self) -> bool:
        return self.fault.kind == Misroute.MISSED

    def form(self, message: str) -> str:
        """Return the whole word that holds the trigger in this message."""
        found = re.search(rf"\w*{re.escape(self.word)}\w*", message, re.IGNORECASE)
        return found[0].lower() if found else ""

    def take(self, most: int) -> list[FlaggedRow]:
        """Return the rows that bring the guards to `most`, with new forms of the word and new users if possible."""
        chosen = [entry for entry, _ in self.found]

        def preference(entry: FlaggedRow) -> tuple[bool, ...]:
            form = self.form(entry.message)
            repeats_form = any(form == self.form(each.message) for each in chosen)
            repeats_user = entry.row.user is not None and any(entry.row.user == each.row.user for each in chosen)
            return repeats_form, repeats_user, form != self.word.lower()

        while len(chosen) < most:
            best = pick_examples(self.cause.entries, 1, [each.message for each in chosen], preference)
            if not best:
                break
            self.cause.entries.remove(best[0])
            chosen += best
        return chosen[len(self.found) :]


class FaultGuards:
    def __init__(self, drafter: Drafter, context: SignalContext, routes: RouteStats, prober: Prober) -> None:
        self._drafter, self._context, self._prober = drafter, context, prober
        self._rows = [
            (each.row, each.implied)
            for each in routes.rightly_routed()
            if each.row and len(each.message) <= _LONGEST_GUARD
        ]
        self._rows.sort(key=lambda pair: length_rank(pair[0].message))

    def prepare(
        self,
        causes: Sequence[Cause],
        drafted: Collection[str],
        answered: Collection[str],
        is_new: Callable[[Draft, Cause, FlaggedRow], bool],
    ) -> dict[str, list[Draft]]:
        """Return the guards of each cause whose key is in `drafted`, unless the guards' own key is in `answered`.

        No row of any fault becomes a guard.
        """
        faulty = {entry.id for cause in causes if cause.is_fault for entry in cause.entries}
        searches = [
            search for cause in causes if cause.key in drafted and (search := self._search(cause, faulty, answered))
        ]
        for _ in range(_ROUNDS):
            batch = [
                (search, entry)
                for rank, search in enumerate(searches)
                for entry in search.take(_GUARDS if rank < _FULLY_GUARDED else 1)
            ]
            self._drafter.warm([(search.cause, entry) for search, entry in batch])
            for search, entry in batch:
                guard = draft_guard(self._drafter, search.cause, entry, partial(self._is_a_test, search, entry))
                found_ids = {each.id for _, each in search.found}
                if guard and guard.id not in found_ids and is_new(guard, search.cause, entry):
                    search.found.append((entry, _tied_to(search.fault, guard)))
        return {search.fault.key: [guard for _, guard in search.found] for search in searches if search.found}

    def _search(self, fault: Cause, faulty: Collection[str], answered: Collection[str]) -> _Search | None:
        """Find the rows that could guard this fault. Return None if there are none, or it has no careless fix."""
        action, project = fault.fix and fault.fix.action, self._context.project
        if fault.fix and action == Action.ADD:
            word, against = fault.fix.word, f'against matching "{fault.fix.word}" inside words for {fault.category}'
        elif fault.kind == Misroute.EXTRA and fault.trigger and action != Action.DROP:
            word, against = fault.trigger, f'against deleting "{fault.trigger}" from {fault.category}'
        else:
            return None
        search = _Search(fault, cause_for_guards(fault.signal.suite, fault.category, against, [], word), word)
        is_routers = project.config.routing.is_scored_by(project.suite(fault.signal.suite))
        if search.cause.key in answered or not is_routers:
            return None
        by_form: dict[str, dict[str, FlaggedRow]] = {}
        for row, categories in self._rows:
            if word.lower() in row.message.lower() and row.id not in faulty and self._fits(search, row, categories):
                entry = guard_entry(row, categories, _WHY, self._context.routes.context(row))
                by_form.setdefault(search.form(row.message), {}).setdefault(row.message.lower(), entry)
        # The bare word first, since a longer form may be a keyword of its own, which no experiment can show.
        forms = sorted(by_form, key=lambda form: (form != word.lower(), -len(by_form[form])))
        rows = [entry for form in forms for entry in list(by_form[form].values())[:_ROWS_OF_A_FORM]][:_ROWS_TESTED]
        search.cause.entries = [
            entry
            for entry in rows
            if self._stands_alone(entry.row) and self._is_a_test(search, entry, (entry.message, entry.context))
        ]
        search.cause.count = len(search.cause.entries)
        return search if search.cause.entries else None

    @staticmethod
    def _fits(search: _Search, row: Interaction, categories: Categories) -> bool:
        """Whether a row that has the word is worth asking the router about."""
        is_of_category, fix = search.fault.category in categories, search.fault.fix
        if fix is None:  # a row that is right by accident would stand in the way of any fix
            return is_of_category and not is_accident(search.word, search.form(row.message))
        is_matched = bool(fixes.matches(row.message, fix.action, search.word))
        return not (is_of_category or is_matched) if search.is_addition else is_of_category and is_matched

    def _stands_alone(self, row: Interaction) -> bool:
        try:
            return not self._context.is_fragment(row)
        except Exception:  # from the user's own fragment filter
            return False

    def _is_a_test(self, search: _Search, entry: FlaggedRow, question: Question) -> bool:
        """Whether the message passes today and under the proposed fix, and fails under the careless one."""
        message, context = question
        word, fix = search.word, search.fault.fix
        right, category = frozenset(entry.finding.expected_output["categories"]), search.fault.category
        if is_only_in_stand_ins(word, message):
            return False
        if search.is_addition:
            keyword = next((row.message for row, categories in self._rows if categories == {category}), "")
            careless = fixes.with_keyword(message, fixes.occurrences(message, word), keyword)
        else:
            keyword, careless = "", fixes.with_fix(message, Action.DROP, word)
        fixed = fixes.with_fix(message, fix.action, word, keyword) if fix else message
        try:
            today, proposed, broken = self._prober.run(self._prober.routes([message, fixed, careless], context))
        except (OutOfProbes, CannotProbe):
            return False
        belongs = category in right
        return today == right and (category in proposed) == belongs and (category in broken) != belongs


def _tied_to(fault: Cause, guard: Draft) -> Draft:
    """Return the guard with its fault's key. Its case says what it guards against, which `run` shows if it fails."""
    origin = {**guard.case.metadata["origin"], "guards": guard.group.description}
    case = guard.case.model_copy(update={"metadata": {**guard.case.metadata, "origin": origin}})
    return guard.model_copy(
        update={"group": guard.group.model_copy(update={"fault": fault.key}), "case": case}
    ).sealed()
