"""Scoring suites from Python.

- `run_suite(name)` scores a suite and returns its `RunRecord`; `run_suite_async` is the same for async code.
- `load_run(path_or_id)` opens a saved record, and `compare_runs(before, after)` says what changed.
- `assert_gate(name)` makes a suite's gate one pytest test.
- `IntentMatch` and `AgentMatch` are pydantic-evals evaluators for routes.

Every other name in this package is private.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from tracegold.util.lazy import exports

if TYPE_CHECKING:
    from tracegold_eval.api import assert_gate, load_run, run_suite, run_suite_async
    from tracegold_eval.history.compare import compare_runs
    from tracegold_eval.record import RunRecord
    from tracegold_eval.runtime.evaluators import AgentMatch, IntentMatch

__all__ = [
    "AgentMatch",
    "IntentMatch",
    "RunRecord",
    "assert_gate",
    "compare_runs",
    "load_run",
    "run_suite",
    "run_suite_async",
]
__getattr__ = exports(
    __name__,
    {
        "api": ["assert_gate", "load_run", "run_suite", "run_suite_async"],
        "history.compare": ["compare_runs"],
        "runtime.evaluators": ["AgentMatch", "IntentMatch"],
        "record": ["RunRecord"],
    },
)
