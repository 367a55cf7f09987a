import csv
import gzip
import io
import json
import resource
import tracemalloc
import zipfile
from datetime import UTC, datetime

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tracegold.errors import InputError
from tracegold.project import Project
from tracegold_miner.rows import Window
from tracegold_miner.sources import open_log
from tracegold_miner.sources.open_log import file_log
from tracegold_miner.sources.times import read_time

HEADER = ["id", "created_at", "user_message", "tools_used"]
TABLE = [
    ["a", "2031-03-24 23:50:00", 'Book a café, "soon"\nplease', '["one", "two"]'],
    ["b", "2031-03-04 08:00:00", "42", "[]"],
]
ROWS = [dict(zip(HEADER, row, strict=True)) for row in TABLE]
CLEAN = [("a", "2031-03-24T23:50:00+00:00", TABLE[0][2], ["one", "two"]), ("b", "2031-03-04T08:00:00+00:00", "42", [])]
LINES = "".join(json.dumps(row) + "\n" for row in ROWS).encode()


def read(path, **settings):
    """What `peek` does, without a process for each file."""
    rows = open_log.Rows(Project.bare(), file_log(str(path), **settings), Window())
    found = [
        (row["id"], row["time"], row["message"], [tool["name"] for tool in row["tools"]])
        for row in map(open_log.as_json, rows)
    ]
    return found, rows.verdict()


def as_csv(rows, encoding="utf-8", before="", **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return (before + text.getvalue()).encode(encoding)


def as_parquet():
    columns = {name: [row[name] for row in ROWS] for name in HEADER} | {"tools_used": [["one", "two"], []]}
    columns["created_at"] = pyarrow.array(map(datetime.fromisoformat, columns["created_at"]), pyarrow.timestamp("ns"))
    pyarrow.parquet.write_table(pyarrow.table(columns), data := io.BytesIO())
    return data.getvalue()


def as_workbook():
    book = openpyxl.Workbook()
    book.active.append(["Read the next sheet"])
    sheet = book.create_sheet("log")
    for row in [
        ["Export"],
        [],
        HEADER,
        ["a", datetime(2031, 3, 24, 23, 50), *TABLE[0][2:]],
        ["b", datetime(2031, 3, 4, 8), 42, None],
    ]:
        sheet.append(row)
    book.save(data := io.BytesIO())
    return data.getvalue()


SAVED = {
    "json lines": LINES,
    "json lines, with a mark and Windows line ends": b"\xef\xbb\xbf" + LINES.replace(b"\n", b"\r\n\r\n"),
    "json lines in utf-16": LINES.decode().encode("utf-16"),
    "json lines encoded twice": "".join(json.dumps(json.dumps(row)) + "\n" for row in ROWS).encode(),
    "gzip": gzip.compress(LINES),
    "json": json.dumps(ROWS, indent=2).encode(),
    "json on one line": json.dumps(ROWS).encode(),
    "an API's page": json.dumps({"data": ROWS, "message": "success"}, indent=1).encode(),
    "pandas' columns": json.dumps(
        {name: {str(n): row[name] for n, row in enumerate(ROWS)} for name in HEADER}
    ).encode(),
    "csv": as_csv([HEADER, *TABLE]),
    "csv from Excel": as_csv([HEADER, *TABLE], "utf-8-sig", "sep=;\r\n", delimiter=";"),
    "csv in Windows-1252": as_csv([HEADER, *TABLE], "cp1252", delimiter=";"),
    "tsv in utf-16": as_csv([HEADER, *TABLE], "utf-16", delimiter="\t"),
    "a title and empty rows": as_csv(
        [["Log export, March"], [], [" ID", "Created At", "USER MESSAGE ", "toolsUsed"], [""] * 4, *TABLE, []]
    ),
    "day-first dates": as_csv(
        [HEADER, ["a", "24/03/2031 23:50", *TABLE[0][2:]], ["b", "04/03/2031 8:00 AM", *TABLE[1][2:]]]
    ),
    "parquet": as_parquet(),
    "xlsx": as_workbook(),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, way):
    (tmp_path / "log").write_bytes(SAVED[way])
    assert read(tmp_path / "log") == (CLEAN, [])


def test_standard_input_globs_folders_and_sqlite_need_no_config(ws):
    ws.write("logs/a.gz", gzip.compress(LINES))
    ws.write("logs/deeper/b", SAVED["csv"])
    ws.log([("hello", "")])
    counts = [len(ws.peek(name, stdin=SAVED["gzip"])) for name in ("-", "logs", "logs/*.gz", "log.db")]
    assert counts == [2, 4, 2, 1]
    assert len(ws.run("peek", "logs", "--limit", 3, "--json").lines) == 3


CALLS = [{"name": "one", "args": {}}, {"function": {"name": "two", "arguments": "{}"}}]


@pytest.mark.parametrize(
    "cell",
    [
        ["one", "two"],
        '["one","two"]',
        json.dumps('["one","two"]'),
        "one, two",
        "one;two",
        "['one', 'two']",
        "['one' 'two']",
        "{one,two}",
        '{"one","two"}',
        "[one, two]",
        CALLS,
        json.dumps(CALLS),
        str(CALLS),
    ],
)
def test_lists_as_json_a_spreadsheet_pandas_or_psql_writes_them(ws, cell):
    assert read(ws.jsonl("log", [{"message": "hi", "tools": cell}]))[0][0][3] == ["one", "two"]


REQUEST = [{"role": "system", "content": "Be kind"}, {"role": "user", "content": "where is my parcel"}]


@pytest.mark.parametrize(
    "cell",
    [
        REQUEST,
        json.dumps(REQUEST),
        json.dumps(json.dumps(REQUEST)),
        {"messages": REQUEST},
        '{"query": "where is my parcel"}',
    ],
)
def test_the_message_is_what_was_typed_and_not_its_wrapper(ws, cell):
    assert read(ws.jsonl("log", [{"input": cell}]))[0][0][2] == "where is my parcel"


@pytest.mark.parametrize(
    "spelling",
    [
        *(
            "2031-03-04T23:50:00",
            "2031-03-04T23:50:00Z",
            "2031-03-05T08:50:00+09:00",
            "2031-03-04 23:50:00+00",
            "2031-03-04 23:50:00 UTC",
        ),
        *(
            "Tue, 04 Mar 2031 23:50:00 GMT",
            "March 4th, 2031 at 11:50 PM",
            "04.03.2031 23:50",
            "2031/03/04 18:50 -0500",
            "4-Mar-31 23:50",
            "Wed Mar 05 2031 00:50:00 GMT+0100 (Central European Standard Time)",
            "04/Mar/2031:23:50:00 +0000",
            "Mar 4, 2031, 6:50 p.m. EST",
            "2031-03-04 17:50:00 -0600 CST",
            "2031年3月4日 23:50",
        ),
        *(
            1930434600,
            "1930434600",
            1930434600000,
            1930434600.0,
            1930434600 * 10**9,
            47911.99305555556,
            "20310304235000",
        ),
    ],
)
def test_one_instant_in_its_usual_spellings(spelling):
    assert read_time(spelling) == datetime(2031, 3, 4, 23, 50, tzinfo=UTC)


def test_what_is_truly_ambiguous_names_the_setting_that_settles_it(ws):
    ws.write("dates.csv", "time,message\n03/04/2031,hello\n")
    assert "dates: day-first" in ws.error("peek", "dates.csv")
    assert ws.peek("dates.csv", "--dates", "day-first")[0]["time"].startswith("2031-04-03")
    ws.write("zones.csv", "time,message\n2031-03-04 09:00 CST,hello\n")
    assert "write an offset" in ws.error("peek", "zones.csv")
    assert "write an offset" in ws.error("peek", "dates.csv", "--since", "2031-03-04 09:00 BST")


@pytest.mark.parametrize(
    ("encoding", "message"),
    [
        ("cp1250", "Gdzie jest moja przesyłka? Proszę o zwrot pieniędzy"),
        ("cp1250", "Kde je můj balíček? Děkuji"),
        ("cp1252", "I don’t want to pay £5"),
        ("cp1251", "чайник"),
        ("cp1253", "Πού είναι το δέμα μου"),
        ("utf-8", "red \x1b[31m é"),
    ],
)
def test_one_foreign_row_among_english_ones_reads_rightly(tmp_path, encoding, message):
    (tmp_path / "log").write_bytes(as_csv([["message"], *[["where is my parcel"]] * 60, [message]], encoding))
    assert read(tmp_path / "log")[0][-1][2] == message


def test_the_first_accent_may_come_after_a_megabyte(tmp_path):
    (tmp_path / "log").write_bytes(as_csv([["message"], *[["hello " * 1000]] * 200, ["Größe ändern"]], "cp1252"))
    assert read(tmp_path / "log")[0][-1][2] == "Größe ändern"


def test_a_detected_code_page_is_named_and_the_setting_overrides_it(ws):
    ws.write("ru.csv", "message\nгде моя посылка\n".encode("cp1251"))
    assert ws.spawn("peek", "ru.csv").err.count("read as cp1251") == 1
    ws.write("ru.csv", "message\nчайник\n".encode("koi8-r"))
    assert ws.peek("ru.csv", "--encoding", "koi8-r")[0]["message"] == "чайник"


FRENCH, ENGLISH = "réserve un café à Zürich\n".encode() * 50, (b"hello " * 1000 + b"\n") * 200
UNTOLD = {
    "a character cut in half": (b"hello\nr\xc3serve\n" + FRENCH, 3),
    "the only accent cut in half": (b"hello\ntell Jos\xc3 that I am late\n", 3),
    "damage after a megabyte": (ENGLISH + b"r\xc3serve\n" + FRENCH, 202),
    "a stray byte a megabyte before the first UTF-8": (b"the caf\xe9 is shut\n" + ENGLISH + FRENCH, 2),
    "two encodings": (FRENCH.decode().encode("cp1252") + FRENCH, 2),
    "too short": ("mañana\n".encode("cp1252"), 2),
}


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("name", UNTOLD)
def test_a_file_too_short_or_damaged_to_tell_is_never_read_by_a_guess(tmp_path, name, pack):
    content, line = UNTOLD[name]
    (tmp_path / "log").write_bytes(pack(b"message\n" + content))
    if (name, pack) == ("damage after a megabyte", gzip.compress):  # gzip is not looked ahead in
        assert f"log:{line}" in read(tmp_path / "log")[1][0]
        return
    with pytest.raises(InputError, match=rf"log:{line}: .*`encoding:"):
        read(tmp_path / "log")


def test_a_megabyte_may_end_inside_the_first_accent(tmp_path):
    start = (b"message\n" + ENGLISH)[: 2**20 - 1]
    (tmp_path / "log").write_bytes(start + "é\nZoë\n".encode())
    assert read(tmp_path / "log")[0][-1][2] == "Zoë"


def test_the_remedy_works_wherever_it_is_named(ws):
    damaged = b"message,tools\nr\xc3serve,book\n" + "réserve un café à Zürich,book\n".encode() * 9
    ws.write("log.csv", damaged)
    for command in (("peek", "-"), ("init", "--log", "log.csv")):
        assert "--encoding utf-8" in ws.run(*command, stdin=damaged, code=2).err
        ws.run(*command, "--encoding", "utf-8", stdin=damaged)
    assert [row["message"] for row in ws.peek()] == ["réserve un café à Zürich"] * 9


@pytest.mark.parametrize("name", ["cases.json", "cases.yaml", "cases.jsonl"])
def test_an_import_is_read_in_the_encoding_given(ws, name):
    row = '{"message": "чайник", "categories": ["weather"]}'
    ws.routed().write(name, (row if name.endswith("jsonl") else f"[{row}]").encode("koi8-r"))
    ws.run("import", name, "--suite", "s", "--encoding", "koi8-r")
    assert "чайник" in "".join(ws.read(each) for each in ws.files() if each.startswith(("drafts/", "datasets/")))


def test_a_damaged_line_in_a_long_utf_8_log_costs_one_row(ws):
    found, warnings = read(ws.write("log", ("message\n" + "où est le café\n" * 300).encode() + b"caf\xc3\nhello\n"))
    assert len(found) == 301
    assert found[0][2] == "où est le café"
    assert "1 row unreadable" in warnings[0]


def test_in_a_declared_encoding_a_damaged_line_costs_one_row(ws):
    found, warnings = read(ws.write("log", "message\ncafé\n".encode() + b"caf\xc3\nhello\n"), encoding="utf-8")
    assert [row[2] for row in found] == ["café", "hello"]
    assert "log:3" in warnings[0]


@pytest.mark.parametrize("spelling", ["24/03/99", "24 Mar 99", "March 24, 99"])
def test_the_year_99_is_1999(spelling):
    assert read_time(spelling) == datetime(1999, 3, 24, tzinfo=UTC)


@pytest.mark.parametrize("spelling", ["March 2031", "4 March", "23:50", "Tuesday", "4 March 2031 9:00 IST"])
def test_no_part_of_a_time_is_made_up(spelling):
    with pytest.raises(ValueError):
        read_time(spelling)


def test_a_json_list_as_python_or_an_editor_leaves_it_keeps_its_rows_and_lines(ws):
    text = '[\n{"message": "a", "x": NaN},\n{"message": "b\nc"},\n{"message": "d", "x": 123456789012345678901234},\n]'
    found = read(ws.write("log", text))[0]
    assert [(row[0].rpartition(":")[2], row[2]) for row in found] == [("2", "a"), ("3", "b\nc"), ("5", "d")]


def test_bad_rows_are_counted_and_the_rest_go_on(ws):
    bad = [
        {"message": '[{"role":"user","content":"where is my par'},
        {"message": "[Scrubbed due to 'cookie']"},
        {"message": "hi", "time": "soon"},
        {"message": "hi", "tools": '["cut'},
        7,
    ]
    path = ws.jsonl("log", [*bad, *[{"message": "When is the next train?", "tools": "transport_x"}] * 7])
    path.write_bytes(b"{not json\n" + path.read_bytes())
    mined = ws.routed().json("mine", "--source", "log")
    assert (mined["read"], mined["outcomes"]["unreadable"], mined["outcomes"]["flagged"]) == (13, 6, 7)


def test_an_unclosed_quote_costs_one_row(ws):
    found, warnings = read(ws.write("log", 'id,message\n1,"never closed\n2,two\n3,three\n'))
    assert [row[2] for row in found] == ["two", "three"]
    assert "log:2" in warnings[0]


def test_a_fence_above_json_is_named_and_a_confidence_that_is_no_number_is_left_out(ws):
    with pytest.raises(InputError, match="code fence"):
        read(ws.write("log", f"```json\n{json.dumps(ROWS)}\n```"))
    found, warnings = read(ws.write("log", "message,confidence\na,inf\nb,５０％\nc,high\n"))
    assert (len(found), warnings) == (3, [])


def test_a_message_in_parts_is_whole_and_a_file_with_no_header_is_an_error(ws):
    assert read(ws.jsonl("log", [{"message": ["one", "two"]}]))[0][0][2] == "one\ntwo"
    with pytest.raises(InputError, match="no field looks like a message"):
        read(ws.write("log", "Where is my parcel\nCancel it, please\n"))


def test_psql_tables_and_a_long_cell(ws):
    assert read(ws.write("log", " id | message | tools \n----+---------+------\n 1  | hello   | {a}\n(1 row)\n"))[
        0
    ] == [("1", None, "hello", ["a"])]
    assert [len(row[2]) for row in read(ws.write("log", as_csv([["message"], ["x" * 200_000]], "utf-8-sig")))[0]] == [
        200_000
    ]


def test_a_log_whose_messages_are_all_null_is_an_error(ws):
    ws.routed().jsonl("log", [{"input": None, "tools": ["a"]}] * 3)
    assert "null or empty" in ws.error("mine", "--source", "log")
    assert "null or empty" in ws.error("peek", "log")


def test_nested_fields_by_dotted_path_and_the_newest_n(ws):
    ws.routed().jsonl(
        "log", [{"at": 1930434600 + n, "body": json.dumps({"turn": [{"said": f"m{n}"}]})} for n in (3, 1, 2)]
    )
    ws.configure(
        sources={"p": {"kind": "file", "path": "log", "fields": {"time": "at", "message": "body.turn.0.said"}}}
    )
    assert [row["message"] for row in ws.peek("--since", 1930434602)] == ["m3", "m2"]
    ws.run("mine", "--limit", 2, "--outcomes", "out")
    assert [json.loads(line)["id"] for line in ws.read("out").splitlines()] == ["log:3", "log:1"]


def zip_bomb():
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("xl/sheet.xml", b" " * 140_000_000)
    return data.getvalue()


@pytest.mark.parametrize(
    ("make", "said"),
    [
        (lambda: gzip.compress(b"message\n") + gzip.compress(b"a" * 50_000_000) * 40, "times its size"),
        (lambda: b'{"message": "hi"}\n' + (b'{"message": "' + b"a" * 17_000_000 + b'"}\n') * 2, "over 16 MB"),
        (lambda: b"[" * 200_000, "nested"),
        (lambda: b'{"message": "hi", "tools": [{"name": "a", "args": ' + b"[" * 200 + b"]" * 200 + b"}]}", "nested"),
        (zip_bomb, "unpacks to over"),
        (lambda: gzip.compress(LINES)[:-12], "cut short"),
    ],
)
def test_past_a_limit_it_refuses_under_a_memory_cap(ws, make, said):
    ws.write("log", make())
    ws.env["OPENBLAS_NUM_THREADS"] = "1"
    assert (
        said
        in ws.spawn(
            "peek", "log", code=2, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (600 << 20,) * 2)
        ).err
    )


def test_yaml_alias_bombs_and_nesting_are_refused(ws):
    levels = "".join(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12))
    ws.routed().write("datasets/s.yaml", f"a0: &a0 [x]\n{levels}")
    assert "aliases expand" in ws.error("run", "s")
    ws.write("datasets/s.yaml", "cases: " + "[" * 100_000)
    assert "nest" in ws.error("run", "s")


@pytest.mark.parametrize("line", ['{{"id": {0}, "message": "hello {0}"}}\n', "{0},hello {0}\n"])
def test_lines_stream_in_flat_memory(tmp_path, small_partitions, line):
    line = line.replace("hello", "hello " * 25)  # both files are then longer than the head that tells their format

    def peak(count):
        (path := tmp_path / "log").write_text(
            "id,message\n" * ("{{" not in line) + "".join(map(line.format, range(count)))
        )
        tracemalloc.start()
        assert sum(1 for _ in open_log.Rows(Project.bare(), file_log(str(path)), Window())) == count
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(100)  # what is imported on first use would count against the larger file
    assert peak(20_000) < 1.25 * peak(10_000)


KEYS = st.sampled_from(
    "id time message input output tools role content messages parts type name tool_calls function traceId "
    "startTime observations trace resourceSpans scopeSpans spans attributes key value data columns route "
    "confidence session_id metadata timestamp projectId".split()
)
SHAPES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text(max_size=6)
    | st.sampled_from(["user", "assistant", "tool", "tool_use", "GENERATION", "TOOL", "{", '["a"]']),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=5) | inner.map(json.dumps),
    max_leaves=15,
)


def gives_rows_or_a_clear_error(path):
    try:
        assert all(isinstance(row[2], str) and row[2].strip() for row in read(path)[0])
    except InputError as error:
        assert path.name in str(error)


@given(st.lists(st.dictionaries(KEYS, SHAPES, max_size=6) | SHAPES, max_size=4))
def test_fuzzed_records(tmp_path, rows):
    (path := tmp_path / "fuzzed").write_text("".join(json.dumps(row) + "\n" for row in rows))
    gives_rows_or_a_clear_error(path)


@given(st.sampled_from(list(SAVED.values())), st.integers(0, 600), st.integers(0, 30), st.binary(max_size=4))
def test_fuzzed_bytes(tmp_path, whole, start, length, noise):
    (path := tmp_path / "fuzzed").write_bytes(whole[:start] + noise + whole[start + length :])
    gives_rows_or_a_clear_error(path)


def test_a_long_row_is_read_wherever_it_stands_and_a_damaged_line_costs_only_itself(ws):
    long, short = json.dumps({"message": "long", "padding": "a" * 17_000_000}), '{"message": "short"}'
    for lines in ([long, short], [short, long]):
        ws.write("log", "\n".join([*lines, '{"message": "cut', short]))
        assert sorted(row["message"] for row in ws.peek("log")) == ["long", "short", "short"]


def test_a_spreadsheets_error_costs_a_row_only_in_its_message_or_tools(ws):
    ws.write(
        "log.csv",
        "message,tools,time,confidence,user_id,feedback,label\n"
        "kept,look,#VALUE!,#DIV/0!,#N/A,#REF!,#NV\n#1 too,look,,,,,\n#NAME?,look,,,,,\nlost,#N/A,,,,,\n",
    )
    rows = ws.peek("log.csv")
    assert sorted(row["message"] for row in rows) == ["#1 too", "kept"]
    assert not any(row.get(key) for row in rows for key in ("time", "confidence", "user", "feedback", "label"))
