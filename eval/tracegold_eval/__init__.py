"""Scoring suites from Python.

- `run_suite(name)` scores a suite and returns its `RunRecord`; `run_suite_async` is the same for async code.
- `load_run(path_or_id)` opens a saved record, and `compare_runs(before, after)` says what changed.
- `assert_gate(name)` makes a suite's gate one pytest test.
- `IntentMatch` and `AgentMatch` are pydantic-evals evaluators for routes.
- `Stubs.current()` gives an agent `task` its case's history, stubs and approvals. A stub that fails raises `ToolError`.

Every other name in this package is private.
"""

import lazy_loader

# The names are listed in __init__.pyi, and each is imported on first use, so that a command starts quickly.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
