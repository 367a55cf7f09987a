import pytest
import yaml
from hypothesis import example, given
from hypothesis import strategies as st
from pydantic_evals import Dataset

from support.workspace import routing_case
from tracegold.datasets.splice import DatasetText
from tracegold.util import yaml_io

VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text()
    | st.text("0123456789abcdefxo_.:-", max_size=6),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.text(max_size=8).filter(lambda key: key != "<<"), inner, max_size=3)
    ),
    max_leaves=8,
)


@given(VALUES)
@example(["7e21", "чайник", "a\x85b", "\x1b[0m", "no", "9:45", "0123", "1.10", "2031-03-04", "0b1", "", " x "])
def test_what_we_write_reloads_equal_here_and_in_pyyaml(value):
    text = yaml_io.dump({"value": value})
    assert yaml_io.load(text, "f").data == yaml.safe_load(text) == {"value": value}


def test_cyrillic_stays_readable():
    assert "чайник" in yaml_io.dump({"message": "чайник"})


@pytest.mark.parametrize("typed", ["no", "9:45", "0123", "1.10", "42", "2031-03-04", "1e3"])
def test_text_typed_by_hand_stays_text(ws, typed):
    ws.routed(router="def route(message):\n    return message\n")
    ws.write(
        "datasets/s.yaml",
        f"cases:\n- name: a\n  inputs:\n    message: {typed}\n  expected_output:\n    categories: {typed}\n",
    )
    result = ws.score(code=0)["saved"]["results"][0]
    assert (result["inputs"]["message"], result["expected_output"]["categories"]) == (typed, [typed])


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


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_config_and_dataset_as_an_editor_may_save_them(ws, encoding):
    ws.routed().write(
        "datasets/s.yaml",
        "cases:\n- name: café\n  inputs: {message: taxi to the café}\n  expected_output: {categories: [transport]}\n",
    )
    for name in ("tracegold.yaml", "datasets/s.yaml"):
        ws.write(name, ws.read(name).replace("\n", "\r\n").encode(encoding))
    assert ws.score(code=0)["results"] == [{"name": "café", "outcome": "passed"}]


NEW = {"name": "m", "inputs": {"message": "one\x85two\n# three"}, "expected_output": {"categories": ["no"]}}
LAYOUTS = [
    "name: s\ncases: []\n",
    "name: s\ncases: []  # none yet\nevaluators: [EqualsExpected]",
    "# top\nname: s\ncases:\n  # about a\n  - name: a\n    inputs: {message: 'x'}\n\n  # about z\n  - name: z\n  "
    "  inputs:\n      message: |\n        two\n        lines\nevaluators:\n- EqualsExpected\n",
    "name: s\ncases:\n- name: a\n  inputs:\n    message: >\n      folded\n# the end\nevaluators: []\n",
    "name: s\r\ncases:\r\n-\r\n  name: a\r\n  inputs: {message: é😀}",
    "name: s\ncases:\n- name: a\n  inputs: &shared\n    message: x\n- name: b\n  inputs: *shared\n",
]


@pytest.mark.parametrize("before", LAYOUTS)
def test_an_insertion_keeps_every_other_line_and_pydantic_evals_opens_it(before):
    after = DatasetText(before, "f").insert([NEW])
    lines = iter(after.text.splitlines())
    assert all(line.replace(" []  #", "  #").replace("cases: []", "cases:") in lines for line in before.splitlines())
    opened = Dataset[dict, dict, dict].from_text(after.text)
    assert [case.name for case in opened.cases] == sorted(after.names)
    assert next(case for case in opened.cases if case.name == "m").inputs == NEW["inputs"]
    assert after.remove("m").text.split() == before.split()


@pytest.mark.parametrize(
    "before",
    [
        '{"name": "s", "cases": []}',
        "name: s\ncases: [{name: a, inputs: {}}, {name: z, inputs: {}}]\n",
        "cases: [\n  {name: a, inputs: {}},\n]\n",
    ],
)
def test_flow_style_files_take_cases_too(before):
    assert NEW in yaml.safe_load(DatasetText(before, "f").insert([NEW]).text)["cases"]


@given(st.lists(st.lists(st.text(min_size=1, max_size=5), max_size=3), max_size=4), st.sampled_from(LAYOUTS))
def test_any_run_of_insertions_holds_every_case_once(batches, layout):
    text = DatasetText(layout, "f")
    names = set(text.names)
    for batch in batches:
        text = text.insert([{**NEW, "name": name} for name in set(batch) - names])
        names |= set(batch)
    assert [case["name"] for case in yaml.safe_load(text.text)["cases"]] == sorted(names)
