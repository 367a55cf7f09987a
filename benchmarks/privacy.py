"""What the sanitiser finds, beside Presidio.

    python benchmarks/privacy.py DATA [--presidio] [--half odd]

DATA holds personal-data.jsonl: lines of {set, text, spans: [{start, end, kind}]}. A labelled span counts as found
only if every letter and digit of it is replaced.
"""

from __future__ import annotations

import argparse
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from tracegold.project import parse_project
from tracegold_miner.sanitise.sanitiser import Sanitiser
from tracegold_miner.sanitise.spans import Span

Finder = Callable[[Sequence[str]], list[list[Span]]]
MEASURES = {
    "Names as typed": ({"typed"}, {"person"}),
    "Names, lower-cased": ({"lower"}, {"person"}),
    "International names": ({"synthetic"}, {"person"}),
    "Phones": ({"synthetic", "dialogue"}, {"phone"}),
    "Cards": ({"synthetic"}, {"card"}),
    "Emails, IBANs, ids and IPs": ({"synthetic"}, {"email", "iban", "national_id", "ip"}),
    "Addresses in dialogue": ({"dialogue"}, {"address"}),
    "International addresses": ({"synthetic"}, {"address"}),
}


def ours(names: str) -> Finder:
    def find(texts: Sequence[str]) -> list[list[Span]]:
        sanitiser = Sanitiser(parse_project(f"sanitise: {{names: {names}}}", Path("tracegold.yaml")))
        sanitiser.warm(texts)
        return [sanitiser.mark(text).spans.get((text, None), []) for text in texts]

    return find


def presidio(texts: Sequence[str]) -> list[list[Span]]:
    from tracegold_miner.sanitise.detectors.presidio import Presidio

    detector = Presidio()
    return [list(detector.find(text)) for text in texts]


def measure(rows: Sequence[dict[str, Any]], finder: Finder) -> dict[str, list[bool]]:
    results: dict[str, list[bool]] = {name: [] for name in [*MEASURES, "Clean messages altered"]}
    for row, spans in zip(rows, finder([row["text"] for row in rows]), strict=True):
        covered = {index for span in spans for index in range(span.start, span.end)}
        for label in row["spans"]:
            whole = all(n in covered or not row["text"][n].isalnum() for n in range(label["start"], label["end"]))
            for name, (sets, kinds) in MEASURES.items():
                if row["set"] in sets and label["kind"] in kinds:
                    results[name].append(whole)
        if row["set"] == "clean":
            results["Clean messages altered"].append(bool(spans))
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--presidio", action="store_true", help="needs the presidio extra and en_core_web_lg")
    parser.add_argument("--half", choices=["even", "odd"], help="only these rows, counting from 0")
    arguments = parser.parse_args()
    with (arguments.data / "personal-data.jsonl").open(encoding="utf-8") as file:
        rows = [json.loads(line) for line in file]
    rows = rows[arguments.half == "odd" :: 2] if arguments.half else rows
    rows += [{**row, "set": "lower", "text": row["text"].lower()} for row in rows if row["set"] == "typed"]
    finders = {"names: model": ours("model"), "names: list": ours("list")}
    columns = {
        name: measure(rows, each)
        for name, each in (finders | ({"Presidio": presidio} if arguments.presidio else {})).items()
    }
    print(f"| | n | {' | '.join(columns)} |\n|---|--:|{'--:|' * len(columns)}")
    for name, flags in columns["names: model"].items():
        shares = (f"{sum(column[name]) / max(1, len(flags)):.3f}" for column in columns.values())
        print(f"| {name} | {len(flags):,} | {' | '.join(shares)} |")


if __name__ == "__main__":
    main()
