"""Invented requests of a few kinds, with enough variety for a predictor to learn from."""

import itertools
import json
import random

WORDS = {
    "weather_forecast": (
        "will the weather be|is the sky going to be|should I expect a day that is",
        "sunny|stormy|foggy|windy|frosty",
    ),
    "transport_bus": ("find me a|when is the next|where can I catch the", "bus|coach|shuttle|tram|ferry"),
    "transport_jams": (
        "how bad is the traffic|is the traffic heavy|any traffic",
        "motorway|junction|bypass|bridge|tunnel",
    ),
    "calendar_add": ("put down a|schedule my|diarise the", "meeting|haircut|lunch|interview|lesson"),
    "": ("tell me a|do you know a|I could use a", "joke|riddle|story|poem|limerick"),
}
ENDINGS = "today|tomorrow|tonight|at noon|this evening|after work|before dawn|at the weekend".split("|")


def requests(count=60, tools=tuple(WORDS)):
    """Return `count` different rows for each tool, shuffled, a minute apart."""
    chance, rows = random.Random(5), []
    for tool in tools:
        texts = [" ".join(each) for each in itertools.product(*(part.split("|") for part in WORDS[tool]), ENDINGS)]
        rows += [(text, tool) for text in chance.sample(texts, count)]
    chance.shuffle(rows)
    return [row(text, tool, f"r{n}", time=1930434600 + 60 * n) for n, (text, tool) in enumerate(rows)]


def row(message, tool, identity, **more):
    return {"id": identity, "time": 1930434600, "message": message, "tools": [tool] if tool else [], **more}


def findings(ws, *flags):
    """Return what `mine` prints, and its findings with the surest first."""
    mined = ws.json("mine", "--findings", "found.jsonl", *flags)
    return mined, sorted(map(json.loads, ws.read("found.jsonl").splitlines()), key=lambda each: -(each["score"] or 0))
