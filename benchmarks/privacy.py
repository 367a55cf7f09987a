"""What the sanitiser finds in each kind of text, as Markdown tables.

    python benchmarks/privacy.py DATA [--with model list presidio] [--file chats] [--rows all odd]

DATA holds personal-data.jsonl, chats.jsonl or both: lines of {set, text, spans: [{start, end, kind}]}. A labelled span
counts as found only if every letter and digit of it is replaced. Each text is read on its own, with no conversation
and no log to draw on, and once by each detector however many tables it is in.
"""

from __future__ import annotations

import argparse
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from tracegold.errors import TracegoldError
from tracegold.project import parse_project
from tracegold_miner.sanitise.sanitiser import Sanitiser
from tracegold_miner.sanitise.spans import Span

Row = dict[str, Any]
Found = Mapping[str, Sequence[Span]]


class Measure(NamedTuple):
    """The share of these kinds that is found in these sets. With no kinds, the share of texts that is altered."""

    title: str
    sets: tuple[str, ...]
    kinds: tuple[str, ...] = ()


MEASURES = {
    "personal-data": (
        Measure("Names in commands, as typed", ("typed",), ("person",)),
        Measure("The same, lower-cased", ("lower",), ("person",)),
        Measure("International names", ("synthetic",), ("person",)),
        Measure("Phones", ("synthetic", "dialogue"), ("phone",)),
        Measure("Cards", ("synthetic",), ("card",)),
        Measure("Emails, IBANs, ids and IPs", ("synthetic",), ("email", "iban", "national_id", "ip")),
        Measure("Addresses in dialogue", ("dialogue",), ("address",)),
        Measure("International addresses", ("synthetic",), ("address",)),
        Measure("Clean commands altered (lower is better)", ("clean",)),
    ),
    "chats": (
        Measure("Names in support chats", ("chat",), ("person",)),
        Measure("Ids and numbers in support chats", ("chat",), ("id",)),
        Measure("Addresses in support chats", ("chat",), ("address",)),
        Measure("Clean banking questions altered (lower is better)", ("clean",)),
        Measure("Clean commands in other languages altered (lower is better)", ("foreign",)),
    ),
}
ROWS = {"all": slice(None), "even": slice(0, None, 2), "odd": slice(1, None, 2)}


def ours(settings: str, texts: Sequence[str]) -> Found:
    sanitiser = Sanitiser(parse_project(f"sanitise: {{{settings}}}", Path("tracegold.yaml")))
    found: dict[str, list[Span]] = {}
    for start in range(0, len(texts), 1000):  # few enough to stay in the sanitiser's cache
        sanitiser.warm(batch := texts[start : start + 1000])
        found |= {text: sanitiser.mark(text).spans_in(text) for text in batch}
    return found


def presidio(texts: Sequence[str]) -> Found:
    from tracegold_miner.sanitise.optional import Presidio

    detector = Presidio()
    return {text: list(detector.find(text)) for text in texts}


COLUMNS: dict[str, tuple[str, Callable[[Sequence[str]], Found]]] = {
    "model": ("tracegold", partial(ours, "names: model")),
    "list": ("With `names: list`", partial(ours, "names: list")),
    "privacy-filter": ("With `privacy-filter`", partial(ours, "detectors: [privacy-filter]")),
    "presidio": ("Presidio alone", presidio),
}


def read_rows(path: Path, which: str) -> list[Row]:
    """Return some of a file's rows, and a lower-cased copy of those that were typed."""
    with path.open(encoding="utf-8") as file:
        rows = [json.loads(line) for line in file][ROWS[which]]
    return rows + [{**row, "set": "lower", "text": row["text"].lower()} for row in rows if row["set"] == "typed"]


def outcomes(measure: Measure, rows: Sequence[Row], found: Found) -> Iterator[bool]:
    """Yield whether each labelled value was found, or whether each clean text was altered."""
    for row in (row for row in rows if row["set"] in measure.sets):
        text = row["text"]
        covered = {index for span in found[text] for index in range(span.start, span.end)}
        if not measure.kinds:
            yield bool(covered)
        for label in (label for label in row["spans"] if label["kind"] in measure.kinds):
            yield all(n in covered or not text[n].isalnum() for n in range(label["start"], label["end"]))


def table(files: Mapping[str, Sequence[Row]], columns: Mapping[str, Found]) -> Iterator[str]:
    yield f"| | Count | {' | '.join(columns)} |\n|---|--:|{'--:|' * len(columns)}"
    for name, rows in files.items():
        for measure in MEASURES[name]:
            results = [list(outcomes(measure, rows, found)) for found in columns.values()]
            if count := len(results[0]):
                shares = (f"{sum(each) / count:.{2 if measure.kinds else 3}f}" for each in results)
                yield f"| {measure.title} | {count:,} | {' | '.join(shares)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument(
        "--with",
        dest="columns",
        nargs="+",
        choices=COLUMNS,
        default=["model", "list"],
        help="a column for each; the last three need their extras (default: model list)",
    )
    parser.add_argument("--file", nargs="+", choices=MEASURES, help="default: those that DATA holds")
    parser.add_argument(
        "--rows",
        nargs="+",
        choices=ROWS,
        default=["all", "odd"],
        help="a table for each, counting rows from 0 (default: all odd)",
    )
    arguments = parser.parse_args()
    paths = {name: arguments.data / f"{name}.jsonl" for name in arguments.file or MEASURES}
    present = {name: path for name, path in paths.items() if path.is_file()}
    if not present or (arguments.file and present != paths):
        parser.error(f"not found: {', '.join(str(path) for name, path in paths.items() if name not in present)}")
    parts = {which: {name: read_rows(path, which) for name, path in present.items()} for which in arguments.rows}
    texts = list(dict.fromkeys(row["text"] for files in parts.values() for rows in files.values() for row in rows))
    try:
        columns = {title: find(texts) for title, find in map(COLUMNS.__getitem__, dict.fromkeys(arguments.columns))}
    except TracegoldError as error:
        parser.error(str(error))
    for which, files in parts.items():
        print(f"{which.capitalize()} rows:\n", *table(files, columns), "", sep="\n")


if __name__ == "__main__":
    main()
