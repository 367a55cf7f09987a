import pytest

from support.workspace import routing_case


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("  inputs: {message: Hi, book a train}", "Quote text that has a comma"),
        ("  name: again", "`name` is given twice"),
        ("  inputs: {message: hi, contxt: [a]}", "Did you mean `context`?"),
        ("  inputs: [unclosed", "not valid YAML"),
        ("  inputs: !!python/object/apply:os.getcwd []", "inputs"),
    ],
)
def test_a_malformed_dataset_is_an_error_with_its_line(ws, line, said):
    ws.routed().write("datasets/s.yaml", f"cases:\n- name: a\n{line}")
    message = ws.error("run", "s")
    assert said in message
    assert "datasets/s.yaml:3" in message or "datasets/s.yaml:4" in message


@pytest.mark.parametrize(
    ("metadata", "said"),
    [({"status": "lockd"}, "'locked'"), ({"staus": "locked"}, "`status`"), ({"skip": True}, "takes a reason")],
)
def test_known_metadata_is_strict(ws, metadata, said):
    assert said in ws.routed(cases=[routing_case("a", "hi", [], **metadata)]).error("run", "s")
