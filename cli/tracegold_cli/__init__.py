"""The `tracegold` command. It exports only `main`."""

from __future__ import annotations

import gc
import os
import sys
import traceback

__all__ = ["main"]


def main() -> None:
    # Logfire's pydantic plugin would import all of Logfire as soon as any model is built.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "logfire-plugin")
    gc.set_threshold(100_000)
    from tracegold.errors import TracegoldError
    from tracegold.util.text import printable, without_secrets
    from tracegold_cli.app import app

    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name="tracegold")
    except TracegoldError as error:
        print(f"error: {printable(without_secrets(str(error)))}", file=sys.stderr)
        sys.exit(error.exit_code)
    except MemoryError:
        print("error: out of memory. Use a smaller window, or fewer --workers.", file=sys.stderr)
        sys.exit(2)
    except Exception as error:
        # An exception's message may quote the row that it choked on, so only its type and its path are shown.
        print("".join(traceback.format_tb(error.__traceback__)), end="", file=sys.stderr)
        print(
            f"error: tracegold hit a bug ({type(error).__name__}). TRACEGOLD_DEBUG=1 shows its message.",
            file=sys.stderr,
        )
        if os.environ.get("TRACEGOLD_DEBUG"):
            raise
        sys.exit(2)
    finally:
        gc.freeze()  # the process is ending, and a last collection of everything only delays that
