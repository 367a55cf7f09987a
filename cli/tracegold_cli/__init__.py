"""The `tracegold` command. It exports only `main`."""

from __future__ import annotations

import gc
import os
import sys
import traceback

__all__ = ["main"]


def main() -> None:
    """Run the command line, and exit with its code."""
    from tracegold.usercode.exits import run_and_exit

    run_and_exit(_run_command)


def _run_command() -> int:
    """Run the command, print the error that stopped it if one did, and return the exit code."""
    # Logfire's pydantic plugin would import all of Logfire as soon as any model is built.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "logfire-plugin")
    gc.set_threshold(100_000)
    from tracegold.errors import TracegoldError
    from tracegold.util.secrets import without_secrets
    from tracegold.util.text import printable

    try:
        return _run_app()
    except KeyboardInterrupt:
        return 130
    except TracegoldError as error:
        print(f"error: {printable(without_secrets(str(error)))}", file=sys.stderr)
        return error.exit_code
    except MemoryError:
        print("error: out of memory. Use a smaller window, or fewer --workers.", file=sys.stderr)
        return 2
    except BaseException as error:
        # An exception's message may quote the row that it choked on, so only its type and its path are shown.
        print("".join(traceback.format_tb(error.__traceback__)), end="", file=sys.stderr)
        print(
            f"error: tracegold hit a bug ({type(error).__name__}). TRACEGOLD_DEBUG=1 shows its message.",
            file=sys.stderr,
        )
        if os.environ.get("TRACEGOLD_DEBUG"):
            traceback.print_exc()
        return 2
    finally:
        gc.freeze()  # the process is ending, and a last collection of everything only delays that


def _run_app() -> int:
    import typer

    from tracegold.errors import InputError
    from tracegold.usercode.exits import ENDED_EARLY
    from tracegold_cli.app import app

    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name="tracegold")
    except SystemExit as stop:
        # Typer always ends this way, and gives 0 only in answer to its own Exit. Any other 0 is a plug-in's.
        if isinstance(stop.code, int) and (0 < stop.code < 255 or isinstance(stop.__context__, typer.Exit)):
            return stop.code
    raise InputError(ENDED_EARLY)
