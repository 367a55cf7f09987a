import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from pydantic_evals import Dataset

from tracegold.dataset_edits import DatasetText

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
    assert after.remove(["m"]).text.split() == before.split()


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
