"""Drives the reviewer in this process."""

import asyncio
import sys
from functools import partial

import pytest

from tracegold.project import load_project
from tracegold_miner.review.screen import Reviewer
from tracegold_miner.review.session import ReviewSession


@pytest.fixture(autouse=True)
def own_modules(monkeypatch):
    """These tests import a project's code into this process, so each must start without the last one's."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    for name in ("router", "app"):
        sys.modules.pop(name, None)


def reviewer(ws):
    project = load_project(ws.root)
    session = ReviewSession(project)
    return Reviewer(session, *session.queue())


def text_of(app):
    return "\n".join(strip.text for strip in app.screen._compositor.render_strips(app.size))


def drive(app, *steps):
    """Press keys at 80 by 24. A callable is awaited until it is true of the screen. Returns the last screen."""

    screen = partial(text_of, app)

    async def play():
        async with app.run_test(size=(80, 24)) as pilot:
            for step in (*steps, lambda text: "checking" not in text):
                for _ in range(400 if callable(step) else 0):
                    await pilot.pause(0.02)
                    if step(screen()):
                        break
                assert step(screen()) if callable(step) else await pilot.press(*step.split()) is None, screen()
            return screen()

    try:
        return asyncio.run(play())
    finally:
        # Scoring changes the process's streams, variables and imports, so it must not run on into the next test.
        if job := app._jobs.under_way:
            job.exception(timeout=120)
