"""The project, types and errors that the miner and the eval runner share.

- `load_project(path)` reads `tracegold.yaml` into a `Project`.
- `Trajectory` and `Step` are an agent's path; an agent task may return them.
- `TracegoldError` is the base of `InputError` (exit 2) and `ServiceError` (exit 3).

Every other name in this package is private.
"""

import lazy_loader

# The names are listed in __init__.pyi, and each is imported on first use, so that a command starts quickly.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
