"""Draws the docs' two pictures from the example."""

from __future__ import annotations

import asyncio
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

DOCS = Path(__file__).parent


async def reviewer_picture(folder: Path) -> str:
    from tracegold import load_project
    from tracegold_miner.review.screen import Reviewer
    from tracegold_miner.review.session import ReviewSession

    project = load_project(folder)
    session = ReviewSession(project)
    app = Reviewer(session, *session.queue())
    async with app.run_test(size=(100, 14)) as pilot:
        await pilot.press("slash", *"email", "space", *"approve", "enter")
        await pilot.pause(5)
        return re.sub(r"@font-face \{.*?\}", "", app.export_screenshot(title="tracegold review"), flags=re.DOTALL)


def mining_picture(page: Path) -> bytes:
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium") or shutil.which("google-chrome"))
        window = browser.new_page(viewport={"width": 1100, "height": 585})
        window.goto(page.as_uri())
        return window.screenshot()


def main() -> None:
    os.environ.pop("ASSISTANT_DATABASE_URL", None)
    with tempfile.TemporaryDirectory() as folder:
        for name in ("example", "datasets"):
            shutil.copytree(DOCS.parent / name, Path(folder, name))
        shutil.copy(DOCS.parent / "tracegold.yaml", folder)
        for arguments in (["example.seed"], ["tracegold_cli", "mine", "--html", "mining.html"]):
            subprocess.run([sys.executable, "-m", *arguments], cwd=folder, check=True, stdout=subprocess.DEVNULL)
        (DOCS / "mining.png").write_bytes(mining_picture(Path(folder, "mining.html")))
        (DOCS / "review.svg").write_text(asyncio.run(reviewer_picture(Path(folder))), encoding="utf-8")


if __name__ == "__main__":
    main()
