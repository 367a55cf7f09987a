import pytest
import yaml
from hypothesis import example, given
from hypothesis import strategies as st

from tracegold.errors import InputError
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


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32"])
def test_config_and_dataset_as_an_editor_may_save_them(ws, encoding):
    ws.routed().write(
        "datasets/s.yaml",
        "cases:\n- name: café\n  inputs: {message: taxi to the café}\n  expected_output: {categories: [transport]}\n",
    )
    for name in ("tracegold.yaml", "datasets/s.yaml"):
        ws.write(name, ws.read(name).replace("\n", "\r\n").encode(encoding))
    assert ws.score(code=0)["results"] == [{"name": "café", "outcome": "passed"}]


def test_a_dataset_that_is_not_utf_8_is_refused_and_never_written_back(ws):
    case = "- name: old\n  inputs: {message: taxi to the café}\n  expected_output: {categories: [transport]}\n"
    saved = b"cases:\n# r\xe9vis\xe9\n" + case.encode()
    path = ws.routed().write("datasets/s.yaml", saved)
    assert "datasets/s.yaml:2: some bytes here are not UTF-8" in ws.error("cases", "rename", "old", "new")
    assert path.read_bytes() == saved


BOMB = "a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 10}]\n" for n in range(9))
REFUSED = {
    "deep": ("a: 1\nb:\n" + "- " * 200_000, 3, "levels deep"),
    "deep in brackets": ("a: 1\nb: " + "[" * 200_000, 2, "levels deep|not valid YAML"),
    "deep by alias": (f"a: &a {'[' * 60}{']' * 60}\nb: {'[' * 60}*a{']' * 60}", 2, "levels deep"),
    "bomb": (BOMB, 7, "aliases expand"),
    "loop": ("a: &a\n- *a", 2, "no finished anchor"),
    "tag": ("a: 1\nb: !x y", 2, "tags are not read"),
    "documents": ("a: 1\n---\nb: 2", 3, "more than one"),
    "key": ("a: 1\n[b]: 2", 2, "must be text"),
    "merge": ("a: 1\n<<: [2]", 2, "only mappings"),
}


@pytest.mark.parametrize(("text", "line", "said"), REFUSED.values(), ids=REFUSED)
def test_a_refusal_has_its_file_and_line(text, line, said):
    with pytest.raises(InputError, match=said) as raised:
        yaml_io.load(text, "f")
    assert (raised.value.file, raised.value.line) == ("f", line)


def test_merges_reused_anchors_and_keys_that_look_like_numbers():
    document = yaml_io.load("a: &x {1: no}\nb: &x {1: 2, true: ~}\nc:\n- {<<: *x, 1: 3}\n---\n", "f")
    assert document.data == {"a": {"1": "no"}, "b": {"1": 2, "true": None}, "c": [{"1": 3, "true": None}]}
    assert document.line(("c", 0)) == 4
