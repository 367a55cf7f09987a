import ast
import csv
import io
import json
import re
from pathlib import Path
from urllib.parse import parse_qs, urlsplit
from xml.etree import ElementTree

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from tracegold.project import parse_project
from tracegold_miner.sanitise import walk
from tracegold_miner.sanitise.sanitiser import Sanitiser


def sanitiser(settings="names: list"):
    return Sanitiser(parse_project(f"sanitise: {{{settings}}}", Path("tracegold.yaml")))


LISTED = sanitiser()
# Only its key shows either value to be personal, and the plan must stay.
NAME, BORN = "Turnip", "1979-06-23"
HEADER, ROW = ["surname", "dob", "plan"], [NAME, BORN, "gold"]
RECORD = dict(zip(HEADER, ROW, strict=True))
NESTED = {
    "columns and rows": {"columns": HEADER, "index": [0, 1, 2], "data": [ROW]},
    "one row": {"keys": HEADER, "values": ROW},
    "a cursor": {"description": [[name, None, None] for name in HEADER], "rows": [ROW]},
    "a header row": {"range": "A1:C3", "values": [HEADER, ROW, ROW[:2]]},
    "by column": {name: [value] for name, value in RECORD.items()},
    "by column and index": {name: {"0": value} for name, value in RECORD.items()},
    "BigQuery": {"schema": {"fields": [{"name": n} for n in HEADER]}, "rows": [{"f": [{"v": v} for v in ROW]}]},
    "Athena": {"Rows": [{"Data": [{"VarCharValue": v} for v in row]} for row in (HEADER, ROW)]},
    "Databricks": {"manifest": {"schema": {"columns": [{"name": n} for n in HEADER]}}, "result": {"data_array": [ROW]}},
    "RDS": {"columnMetadata": [{"name": n} for n in HEADER], "records": [[{"stringValue": v} for v in ROW]]},
    "DynamoDB": {"Item": {"surname": {"L": [{"S": NAME}]}, "dob": {"S": BORN}, "plan": {"S": "gold"}}},
    "Firestore": {
        "fields": {
            "customer": {"mapValue": {"fields": {"name": {"stringValue": NAME}, "plan": {"stringValue": "gold"}}}},
            "dob": {"timestampValue": f"{BORN}T00:00:00Z"},
        }
    },
    "OTLP": {"attributes": [{"key": f"user.{k}", "value": {"stringValue": v}} for k, v in RECORD.items()]},
    "Mongo": {"surname": {"$in": [NAME]}, "dob": {"$date": f"{BORN}T00:00:00Z"}, "plan": "gold"},
    "names and values": [{"Name": k, "Value": v} for k, v in RECORD.items()],
    "pairs": [list(pair) for pair in RECORD.items()],
    "pairs under a header": [["field", "value"], *map(list, RECORD.items())],
    "names and values in turn": [each for pair in RECORD.items() for each in pair],
    "plurals": {"last_names": [NAME], "birthdates": [BORN], "plans": ["gold"]},
    "people": {"passengers": [{"name": NAME, "plan": "gold"}], "holder": {"born": BORN}},
    "a name beside a birth date": {"name": NAME, "dob": BORN, "plan": "gold"},
}
TEXTS = {
    "CSV": f'surname,note,dob,plan\r\n{NAME},"late, ""very""\nlate",{BORN},gold\r\n',
    "semicolons": f"Last Name;Date of Birth;Plan\n{NAME};{BORN};gold",
    "TSV after prose": f"Found 1 row:\nsurname\tdob\tplan\n{NAME}\t{BORN}\tgold\nDone.",
    "Markdown": f"| Surname | DOB | Plan |\n|:--|--|--|\n| {NAME} | {BORN} | gold |",
    "upright Markdown": f"| Surname | {NAME} |\n|--|--|\n| DOB | {BORN} |\n| Plan | gold |",
    "psql": f" surname |    dob     | plan\n---------+------------+-----\n {NAME}  | {BORN} | gold\n(1 row)",
    "MySQL": f"+--+--+--+\n| surname | dob | plan |\n+--+--+--+\n| {NAME} | {BORN} | gold |\n+--+--+--+",
    "aligned": f"LAST NAME   SEAT   DOB          PLAN\n{NAME}             {BORN}   gold",
    "single spaces": f"surname dob plan\n{NAME} {BORN} gold",
    "a data frame": f"  last_name         dob  plan\n0    {NAME}  {BORN}  gold",
    "XML": f'<?xml version="1.0"?><p:a xmlns:p="x" dob="{BORN}"><p:surname>{NAME}</p:surname><plan>gold</plan></p:a>',
    "named XML": f'<r><f name="surname">{NAME}</f><f name="dob"><![CDATA[{BORN}]]></f><f name="plan">gold</f></r>',
    "an HTML table": "<table><thead><tr><th>Surname</th><th>DOB</th><th>Plan</th></tr></thead>"
    f"<tbody><tr><td><b>{NAME}</b></td><td class='c'>{BORN}</td><td>gold</td></tr></tbody></table>",
    "an upright HTML table": "<table>" + "".join(f"<tr><th>{k}<td>{v}</tr>" for k, v in RECORD.items()) + "</table>",
    "HTML labels": f"<dl><dt>Surname</dt><dd>{NAME}</dd></dl><p><b>Born:</b> {BORN}<br>gold</p>",
    "a form": f'<form><input name="surname" value="{NAME}"><input id=dob value={BORN}>gold</form>',
    "JSON": json.dumps(NESTED["columns and rows"], indent=1),
    "JSON twice": json.dumps(json.dumps(NESTED["DynamoDB"])),
    "JSON in JSON": json.dumps({"body": json.dumps(NESTED["OTLP"])}),
    "JSON lines": f"{json.dumps(RECORD)}\n{json.dumps(RECORD)}",
    "JSON cut off, in prose": f"The tool said: {json.dumps(NESTED['plurals'])[:-2]}",
    "CSV in JSON": json.dumps({"csv": f"surname,dob,plan\n{NAME},{BORN},gold"}),
    "a repr": repr([tuple(HEADER), tuple(ROW)]),
    "a dataclass": f"Customer(name='{NAME}', dob=datetime.date(1979, 6, 23), plan=<Plan.A: 'gold'>, x=None)",
    "Java": f"Account{{surname={NAME}, dob={BORN}, plan=gold}}",
    "YAML": yaml.safe_dump({"guests": [{"name": NAME, "plan": "gold"}], "birth_dates": [BORN]}),
    "YAML pairs": yaml.safe_dump(NESTED["names and values"]),
    "headers": f"HTTP/1.1 200 OK\r\nX-Last-Name: {NAME}\r\nX-Birth-Date: {BORN}\r\nX-Plan: gold\r\n",
    "bullets": f"- **Surname:** {NAME}\n- **Born:** {BORN}\n- **Plan:** gold",
    "a log line": f"level=info surname={NAME} dob={BORN} plan=gold",
    "a form body": f"customer%5Bsurname%5D={NAME}&dob={BORN}&plan=gold",
    "JSON in a query": f"see /find?where=%7B%22surname%22%3A%22{NAME}%22%7D&born={BORN}&plan=gold.",
}


def outline(value):
    if isinstance(value, dict):
        return {key: outline(item) for key, item in value.items()}
    return [outline(item) for item in value] if isinstance(value, list) else type(value)


@pytest.mark.parametrize("shape", [*NESTED, *TEXTS])
def test_a_key_is_a_cue_in_every_shape_for_replacing_and_for_check(shape):
    value = (NESTED | TEXTS)[shape]
    clean = LISTED.clean(value)
    assert not re.search(rf"{NAME}|06-23|6, 23", str(clean))
    assert "gold" in str(clean)
    assert [label for label in HEADER if str(value).count(label) != str(clean).count(label)] == []
    assert outline(clean) == outline(value)
    assert {"person"} < {span.kind for _, _, span in LISTED.find_unreplaced(value)}
    assert list(LISTED.find_unreplaced(clean)) == []


@pytest.mark.parametrize(
    ("value", "gone"),
    [
        ({"bookings": ["QZKLMT", "HB2WXT"]}, "QZKLMT|HB2WXT"),
        ({"orders": [{"id": 4471, "status": "shipped"}]}, "4471"),
        ({"cwd": "C:\\Users\\tvoskuijl\\Desktop"}, "voskuijl"),
        ({"attachments": [{"name": "ThrushbyPassport_scan.pdf"}]}, "Thrushby"),
        ({"headers": {"Set-Cookie": "sid=kqzvbtrw; Path=/; HttpOnly"}}, "kqzvbtrw"),
        ({"cookies": [{"name": "sid", "value": "kqzvbtrw"}, {"prefs": "wrtbvzqk"}]}, "kqzvbtrw|wrtbvzqk"),
        ({"type": "Point", "coordinates": [-1.547813, 53.796512]}, "5478|7965"),
        ({"location": {"latitude": {"doubleValue": 53.796512}, "lon": "-1.547813"}}, "5478|7965"),
        ({"plate": "YD19 KLM", "vin": "WVWZZZ1KZ6W", "mrn": 447, "house_number": 27}, "YD19|KLM|WVW|: 447|: 27"),
        ({"created_by": "Turnip Marrow", "user": "tvoskuijl"}, "Turnip|Marrow|voskuijl"),
        ({"email": "ask Maria Kowalski"}, "Maria|Kowalski"),
    ],
)
def test_what_a_key_gives_away_goes_and_keeps_its_type(value, gone):
    clean = LISTED.clean(value)
    assert not re.search(gone, str(clean))
    assert outline(clean) == outline(value)
    assert list(LISTED.find_unreplaced(value)) != []
    assert list(LISTED.find_unreplaced(clean)) == []


@pytest.mark.parametrize(
    "value",
    [
        {"order": "desc", "orders": 1204, "max_tokens": 4096, "passengers": 2, "passenger": "adult", "cookies": 12},
        {"created_at": 1930000000, "size": 60417733, "total": "48213377", "position": 3, "location": "aisle four"},
        {"fields": ["first_name", "city", "email", "status"], "name": "Blue Kettle", "rate": 1.547813},
        {"path": "/usr/lib/python3/numpy/core.py", "file": "annual_report_2031.pdf", "cookie": "theme=dark"},
        {"history": [{"user": "Economy Plus"}, {"agent": "Done."}]},
        "sku,price,quantity\nkettle,1250000,3",
        "Hello, I need a new address\nplease, and thanks",
        "Problem: it is broken\nAddress: can I change it to the one that you have?",
        "https://shop.test/find?q=blue+kettle&page=2",
    ],
)
def test_harmless_values_stay(value):
    assert LISTED.clean(value) == value


def test_each_encoding_still_parses_and_one_person_has_one_stand_in():
    name = "Zoë O'Turnip"
    clean = LISTED.clean(
        {
            "json": json.dumps(json.dumps({"full_name": name, "lat": 53.796512, "pin": 447, "note": 'a "b"'})),
            "repr": repr({"who": f'"{name}"', "mrn": 447}),
            "csv": f'who,phone\n"{name}, again",07911123456',
            "xml": "<a by='Zo&#235; O&apos;Turnip'>x &amp; y</a>",
            "url": "https://shop.test/find?q=Zo%C3%AB+O%27Turnip&page=2",
        }
    )
    record = json.loads(json.loads(clean["json"]))
    made = record["full_name"]
    assert "Turnip" not in made
    assert outline(record) == {"full_name": str, "lat": float, "pin": int, "note": str}
    assert ast.literal_eval(clean["repr"]) == {"who": f'"{made}"', "mrn": record["pin"]}
    assert list(csv.reader(io.StringIO(clean["csv"])))[1][0] == f"{made}, again"
    assert ElementTree.fromstring(clean["xml"]).get("by") == made
    assert parse_qs(urlsplit(clean["url"]).query) == {"q": [made], "page": ["2"]}


def test_a_projects_pattern_may_reach_from_a_key_to_its_value():
    own = sanitiser("""names: list, patterns: {badge: '"badge": "(?P<value>\\w+)'}""")
    assert "falcon" not in own.clean('{"badge": "falcon"}')


def test_every_one_of_many_values_is_replaced_where_it_is_repeated():
    codes = [f"{a}{b}{c}qz" for a in "bcdfghjklm" for b in "bcdfghjklm" for c in "bcdfghjklmnp"]
    clean = LISTED.clean({"rows": [{"pnr": code, "note": f"see {code}"} for code in codes], "by": dict.fromkeys(codes)})
    assert "qz" not in str(clean)
    assert len(clean["by"]) == len(codes)
    assert list(LISTED.find_unreplaced(clean)) == []


def test_names_in_the_prose_of_a_large_result_are_found(name_model):
    notes = ["Left with Thrushby at the desk.", "yesterday tendai mutasa signed for it", "We spoke to Jude Marrow."]
    rows = [{"city": "Wetherby", "note": f"Parcel {n} was delivered to Leeds on time."} for n in range(100)]
    marked = sanitiser("").mark([*rows, *({"note": note} for note in notes)])
    assert set(marked.originals()) == {"Thrushby", "tendai mutasa", "Jude Marrow"}


@given(
    st.lists(
        st.sampled_from([*TEXTS.values(), *"{}[]()<>\"'\\\n\t,|:=&% -"]).flatmap(
            lambda text: st.slices(len(text)).map(lambda cut: text[cut.start : cut.stop])
        ),
        max_size=6,
    ).map("".join)
)
def test_the_pieces_of_any_text_lie_in_order_and_make_it_up(text):
    assert walk.rewritten(text, lambda piece: piece[0]) == text
