"""A run under a cap: what it must refuse, the cases that it could not run, its cost, and what it fixed and broke."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress

from tracegold.errors import InputError
from tracegold.project import Project
from tracegold.services import git
from tracegold.util.files import decode
from tracegold_eval.gate.rules import rule_against
from tracegold_eval.gate.weakening import kept_cases
from tracegold_eval.models.recording import recorded_verdicts
from tracegold_eval.models.spending import Charge, total_cost
from tracegold_eval.plan import Plan, RunOptions, can_be_recorded, make_plan
from tracegold_eval.record import RuleResult, RunRecord


def require_bounded(plans: Iterable[Plan]) -> None:
    """Raise InputError if one of these plans would call a model in a way that cannot be charged to the cap."""
    for plan in plans:
        options, suite, system = plan.options, plan.suite, plan.system
        is_unwatched = not options.cap and system.live is not False
        has_evaluators = plan.dataset.evaluators or any(case.evaluators for case in plan.cases)
        ways = {
            "live `task` or router": suite.is_live(system) and not can_be_recorded(suite, system),
            "`semantic_task`": is_unwatched and options.semantic and suite.semantic_task and not options.provider,
            "own evaluators under --judge": is_unwatched and options.judge and has_evaluators,
        }
        if way := next(filter(ways.get, ways), None):
            advice = "Name the other suites, and run this one without a cap."
            raise InputError(f"A cap cannot bound what `{plan.name}` spends through its {way}. {advice}")


def passed_over(project: Project) -> list[Plan]:
    """Return a plan for each live suite that cannot be replayed, which a run does not choose unless it is named."""
    live = {name: suite for name, suite in project.config.suites.items() if suite.is_live()}
    return [make_plan(project, name, RunOptions()) for name, suite in live.items() if not can_be_recorded(suite, suite)]


def apply_cap(plan: Plan, record: RunRecord, charges: Sequence[Charge]) -> RuleResult:
    """Put the cost and the changes since the base in a record. Return the rule that every case was run."""
    record.details["spending"] = {
        "cap": str(plan.options.cap),
        "calls": len(charges),
        "cost_usd": total_cost([each.cost_usd for each in charges]),
        "is_exact": all(each.is_exact for each in charges),
        "replayed": sum(bool(each.attempts) and each.name not in plan.asked for each in record.results),
        "asked": sum(bool(each.attempts) and each.name in plan.asked for each in record.results),
        "not_run": len(plan.unasked),
    }
    if ref := plan.options.base:
        before = _passed_at_base(plan, ref)
        # An error may be the provider's, so it does not count as broken. It fails the gate by itself.
        scored = [each for each in record.results if each.attempts and each.outcome != "errored"]
        now = {each.name: each.pass_share == 1 for each in scored}
        record.details["since_base"] = {
            "ref": ref[:8] if ref == git.resolve(plan.project.root, ref) else ref,
            "fixed": [name for name, passed in now.items() if passed and before.get(name) is False],
            "broken": [name for name, passed in now.items() if not passed and before.get(name)],
            "unknown": [name for name in now if name not in before],
        }
    not_run = list(plan.unasked)
    return rule_against("every case could be run", not_run, f". {plan.unasked[not_run[0]]}" if not_run else "")


def _passed_at_base(plan: Plan, ref: str) -> dict[str, bool]:
    """Tell by a case's status at the base, or else by the recording there. Running the base would cost money."""
    root, recorded = plan.project.root, {}
    with suppress(InputError):  # the change may be what mends a damaged recording
        data = git.file_at(root, git.merge_base(root, ref), plan.recording_path) or b""
        recorded = recorded_verdicts(decode(data, plan.recording_path.name), plan.recording_path)
    verdicts = {
        name: {"locked": True, "open": False}.get(old.status, recorded.get(old.name))
        for name, old in kept_cases(plan, ref).items()
    }
    return {name: passed for name, passed in verdicts.items() if passed is not None}
