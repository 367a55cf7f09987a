"""Whether a call failed, from results as tools and frameworks write them."""

import json

import pytest

from tracegold.agent.results import read_result
from tracegold.agent.trajectory import Step

FAILURES = [
    "ERROR: the seat is taken",
    "error: pathspec 'mian' did not match any file",
    "psycopg.errors.UniqueViolationError: duplicate key",
    "KeyError('seat')",
    "Error executing tool book_seat: the seat is taken",
    "Error code: 429 - slow down",
    "An unexpected error occurred. Try again later.",
    "Booking failed: the seat is taken",
    "Failed to connect to the booking service",
    'Traceback (most recent call last):\n  File "app.py", line 3',
    "Exit code 127\nnpx: command not found",
    "<tool_use_error>File has not been read yet</tool_use_error>",
    {"Success": "False", "seat": "4A", "flight": "X1"},
    {"status": "FAILED", "seat": "4A", "reason": "taken"},
    {"status": "error", "seat": "4A", "flight": "X1"},
    {"error": {"code": 409, "message": "taken"}},
    {"error": "席がありません"},
    {"errors": [{"message": "taken"}], "data": None},
    {"jsonrpc": "2.0", "id": 4, "error": {"code": -32000}},
    {"statusCode": 503, "body": "try later"},
    {"stdout": "", "returnCode": -9},
    {"result": "Error: the seat is taken"},
    {"code": 404, "message": "no such flight"},
    "{'success': False, 'seat': None}",
    "HTTP 503 Service Unavailable",
]
SOUND = [
    "Error handling in Go is explicit.",
    "Errors found: 0",
    "{'success': True, 'error': None}",
    {"code": 404},
    "Standard error: 0.03",
    "No error: the file is valid",
    "def book():\n    raise ValueError('taken')",
    "ERROR: disk full\nINFO: cleaned up\nINFO: resumed",
    "Exit code: 0\nOutput: error: none",
    "12 passed, 0 failed",
    {"payment_id": "p1", "amount": 30, "status": "failed", "error": "card declined"},
    {"id": 81, "status": "failed"},
    {"id": 81, "branch": "main", "state": "ERROR", "exit_code": 1},
    {"data": {"status": "failed"}},
    {"errors": [], "error": None, "data": 1},
    {"error": "none", "isError": False},
    {"file": "a.py", "errors": ["line 3: unused import"]},
    {"estimate": 4.2, "error": 0.3},
    {"path": "out.log", "content": "Error: disk full"},
    {"output": "error: is the first word of this file", "metadata": {"exit_code": 0}},
    [{"status": "failed"}, {"status": "paid"}],
    None,
]
BLOCKS = [{"type": "text", "text": "taken"}]
TOOL_MESSAGE = {"content": "taken", "tool_call_id": "c1", "status": "error"}


@pytest.mark.parametrize("result", FAILURES + SOUND, ids=str)
def test_a_result_is_judged_the_same_in_any_wrapping(result):
    text = result if isinstance(result, str) else json.dumps(result)
    message = {"type": "tool", "content": text, "tool_call_id": "c1", "status": "success"}
    for wrapped in (result, text, message, {"content": [{"type": "text", "text": text}], "isError": False}):
        assert read_result(wrapped).failed is (result in FAILURES)


@pytest.mark.parametrize(
    "wrapped",
    [
        {"content": BLOCKS, "isError": True},
        {"type": "tool_result", "tool_use_id": "c1", "content": BLOCKS, "is_error": True},
        {"toolResult": {"toolUseId": "c1", "content": [{"text": "taken"}], "status": "error"}},
        {"output": {"lc": 1, "type": "constructor", "kwargs": TOOL_MESSAGE}},
        {"update": {"messages": [TOOL_MESSAGE]}, "goto": []},
    ],
)
def test_a_wrapper_gives_its_flag_and_is_taken_off(wrapped):
    assert read_result(json.dumps(wrapped)) == ("taken", True)


def test_a_raised_error_is_kept_as_the_result():
    assert read_result(None, "taken") == ("taken", True)
    assert read_result(None, True) == (None, True)


REFUSALS = ["Could not reach order 7", "Order not found.", "User a@b.example doesn't exist", "No such order"]
REFUSALS += ["No matching order found.", "Amount not valid. Give a number.", "Insufficient funds"]


@pytest.mark.parametrize(
    "result",
    [
        "Refunded 2 items, 1 not found",
        "Done. Coupon not found",
        "Customer not found, so one was created",
        "No conflicts found. Booked.",
        "No matching order found. A new one was created.",
        "Invalid rows removed",
        "Saved note: page not found",
        "Order not found " + "was the text of the ticket " * 9,
    ],
)
def test_a_write_that_only_mentions_something_missing_has_not_failed(result):
    assert not Step.from_dict({"tool": "refund_order", "result": result}).error


@pytest.mark.parametrize("result", [{"id": 7, "status": "FAILED"}, {"status": "declined"}, *REFUSALS])
def test_a_write_has_failed_where_a_read_has_only_found_a_failure(result):
    assert Step.from_dict({"tool": "refund_order", "result": result}).error
    assert not Step.from_dict({"tool": "get_payment", "result": result}).error


def test_a_write_that_was_asked_for_a_status_has_not_failed():
    marked = {"tool": "update_job", "arguments": {"status": "failed"}, "result": {"id": 7, "status": "failed"}}
    assert not Step.from_dict(marked).error
    assert not Step.from_dict({"tool": "decline_order", "result": {"id": 7, "status": "declined"}}).error
