import json

import pytest

from tracegold_miner.sources.file_formats import line_records

ROWS = [{"user_message": text, "tools_used": ["transport_book"]} for text in ("Book a taxi", "Book a train")]
PAGING = {"page": 1, "pages": 1, "size": 50, "total": 2, "next": None, "previous": None, "has_more": False}


def read(value):
    return [record.value for record in line_records([json.dumps(value)], "log.jsonl")]


@pytest.mark.parametrize("keys", [0, 5, 6, 7])
@pytest.mark.parametrize("page", [{"data": ROWS}, {"query": "book", "results": ROWS}])
def test_a_page_is_read_however_many_keys_it_has(page, keys):
    assert read(page | dict(list(PAGING.items())[:keys])) == ROWS


@pytest.mark.parametrize("further", [{}, dict.fromkeys("abcdefg", 1)])
@pytest.mark.parametrize(
    "row",
    [
        {"question": "Is it open?", "answer": "Yes.", "results": [{"id": 1, "date": "2031-03-04", "text": "Hours"}]},
        {"id": 1, "utterance": "Is it open?", "events": [{"name": "received"}]},
        {"prompt": "Is it open?", "items": []},
    ],
)
def test_a_row_with_a_list_of_its_own_stays_a_row(row, further):
    assert read(row | further) == [row | further]
