"""Rows that differ only in their personal data are one case."""


def test_a_group_of_templated_rows_gives_one_draft_and_has_none_waiting(ws):
    letters = str.maketrans("0123456789", "bfgjkqvwxz")
    rows = [(f"mail train times to {str(n).translate(letters)}@{n}.test", "transport_x") for n in range(100, 400)]
    mined = ws.routed(rows).json("mine")
    assert (mined["drafted"], mined["withheld"]) == (1, 0)
