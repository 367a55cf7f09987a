"""What the miner and the eval runner both speak.

- `load_project(path)` reads `tracegold.yaml` into a `Project`.
- `Trajectory` and `Step` are an agent's path; an agent task may return them.
- `TracegoldError` is the base of `InputError` (exit 2) and `ServiceError` (exit 3).

Every other name in this package is private.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from tracegold.errors import InputError, ServiceError, TracegoldError
from tracegold.util.lazy import exports

if TYPE_CHECKING:
    from tracegold.project import Project, load_project
    from tracegold.trajectories.trajectory import Step, Trajectory

__all__ = ["InputError", "Project", "ServiceError", "Step", "TracegoldError", "Trajectory", "load_project"]
__getattr__ = exports(
    __name__, {"project": ["Project", "load_project"], "trajectories.trajectory": ["Step", "Trajectory"]}
)
