"""Saved runs of a small classifier, to compare and report on."""

from support.workspace import classifier

EXPECTED = {f"text {n}": "fire" if n < 10 else "quiet" for n in range(20)}


def run_with(ws, wrong, *flags, **settings):
    flip = {"fire": "quiet", "quiet": "fire"}
    answers = {
        text: {"alert": flip[label] if n in wrong else label, "confidence": 0.5 + n / 50}
        for n, (text, label) in enumerate(EXPECTED.items())
    }
    return classifier(ws, answers, EXPECTED, **settings).score(*flags)
