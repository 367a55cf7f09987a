"""How long the sanitiser takes on a large tool result, and whether it still finds the names in its prose.

    python benchmarks/payloads.py [--names list] [--shapes records json csv xml] KILOBYTES...

The result is invented. Each record has a name and ids under their keys, and a note; every third note names somebody
who is in no other field. The time is CPU time to replace and then to check, after the model and lists have loaded.
"""

from __future__ import annotations

import argparse
import csv
import io
import json
import random
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tracegold.project import parse_project
from tracegold_miner.sanitise.sanitiser import Sanitiser

Record = dict[str, Any]
SYLLABLES = "ba dre fo gun hal ki lom mer nu osk pra quil ros sten tul vik wen yar zo".split()
CITIES = "Leeds Porto Denver Osaka Nairobi Tromsø Adelaide Lyon Wetherby Cusco".split()
GOODS = "kettle lamp saddle keyboard blanket tripod kayak blender".split()
NOTES = ("Left the {} with {} at the front desk.", "The {} was damaged, says {}.", "swapped the {}, spoke to {}")


def records(kilobytes: int) -> tuple[list[Record], list[str]]:
    """Return records of about this size as JSON, and the names that only their notes have."""
    chance = random.Random(kilobytes)

    def name() -> str:
        return "".join(chance.sample(SYLLABLES, 3)).title()

    rows: list[Record] = []
    named, size = [], 0
    while size < kilobytes * 1000:
        goods, city = chance.choice(GOODS), chance.choice(CITIES)
        note = f"The {goods} reached the {city} depot after {chance.randrange(2, 90)} hours."
        if len(rows) % 3 == 0:
            named += [name(), name()]
            note = chance.choice(NOTES).format(goods, " ".join(named[-2:]))
            note = note.lower() if note[0].islower() else note
        row = {
            "order_id": f"W{chance.randrange(10**6, 10**7)}",
            "last_name": name(),
            "email": f"{name().lower()}@fastpost.test",
            "phone": f"+44 7911 {chance.randrange(10**5, 10**6)}",
            "city": city,
            "total": chance.randrange(500, 90_000) / 100,
            "note": note,
        }
        rows.append(row)
        size += len(json.dumps(row))
    return rows, named


def as_csv(rows: list[Record]) -> str:
    writer = csv.DictWriter(text := io.StringIO(), list(rows[0]))
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def as_xml(rows: list[Record]) -> str:
    orders = ("".join(f"<{key}>{value}</{key}>" for key, value in row.items()) for row in rows)
    return f"<orders>{''.join(f'<order>{order}</order>' for order in orders)}</orders>"


SHAPES: dict[str, Callable[[list[Record]], Any]] = {"records": list, "json": json.dumps, "csv": as_csv, "xml": as_xml}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kilobytes", type=int, nargs="+")
    parser.add_argument("--names", default="model", choices=("model", "list"))
    parser.add_argument("--shapes", nargs="+", default=["records"], choices=SHAPES)
    options = parser.parse_args()
    project = parse_project(f"sanitise: {{names: {options.names}}}", Path("tracegold.yaml"))
    Sanitiser(project).clean(records(4)[0])
    print("| Shape | KB | Replace | Check | Names in notes found |\n|---|---|---|---|---|")
    for shape in options.shapes:
        for kilobytes in options.kilobytes:
            rows, named = records(kilobytes)
            sanitiser, start = Sanitiser(project), time.process_time()
            clean = sanitiser.clean(SHAPES[shape](rows))
            replaced = time.process_time()
            settled = json.dumps(sanitiser.replace_until_clean(clean)).lower()
            checked = time.process_time()
            found = "not settled" if settled == "null" else sum(name.lower() not in settled for name in named)
            times = f"{replaced - start:.1f} s | {checked - replaced:.1f} s"
            print(f"| {shape} | {kilobytes} | {times} | {found} of {len(named)} |")


if __name__ == "__main__":
    main()
