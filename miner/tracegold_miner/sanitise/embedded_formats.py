"""Read the structures inside a text: JSON and reprs, markup, tables, `key: value` lines and query strings.

The standard parsers do not say where a value is, and refuse text that is cut off or has prose around it. These
readers keep each value's place and encoding, so that it can be replaced while the rest stays byte for byte.
"""

from __future__ import annotations

import html
import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import quote, unquote, unquote_plus

from tracegold.util.text import well_formed
from tracegold_miner.sanitise import by_key, contacts, tables
from tracegold_miner.sanitise.spans import Field, Pairs, as_number, is_variable, stripped
from tracegold_miner.text.words import words

_DEEPEST = 30
_OPENERS = (
    r"(?P<literal>[{\[]|(?<![\w.])[A-Za-z_][\w.]{0,60}+(?:\{|\((?=\w+=|['\"{\[]))|\((?=['\"]))|(?P<markup><[A-Za-z])"
    r"|(?P<url>(?<![^\s\"'(>])(?=[^\s\"'<>({]{0,2000}[=%])[^\s\"'<>(){}]++)"
)
_START, _IN_A_LINE = re.compile(rf"(?P<line>^)|{_OPENERS}", re.M), re.compile(rf"(?P<line>\n)|{_OPENERS}")


class Structure(NamedTuple):
    """`text[start:end]` holds `tree`, which is made of lists, `Pairs` and `Field`s."""

    start: int
    end: int
    tree: Any


def structures(text: str) -> Iterator[Structure]:
    """Yield the outermost structures of a text, in order. A field may hold more of them."""
    if not re.search(r"[\n{\[(<=%:]", text):
        return
    if (whole := _STRING.fullmatch(text.rstrip())) and "\\" in text:
        yield Structure(0, len(text), [_string(whole)])
        return
    last_tag = max(text.rfind("</"), text.rfind("/>"), text.rfind("<input"), text.rfind("<meta"))
    at, tried_line = 0, -1
    while found := (_IN_A_LINE if at == tried_line else _START).search(text, at):
        start = found.end() if found.lastgroup == "line" else found.start()
        if found.lastgroup == "line":
            tree, end = _lines(text, start) or tables.read(text, start) or (None, start)
            tried_line = start
        elif found.lastgroup == "literal":
            tree, end = _literal(text, start)
        elif found.lastgroup == "markup":
            tree, end = _markup(text, start, last_tag)
        else:
            tree, end = _url(text, start, found.end())
        if tree:
            yield Structure(start, end, tree)
        at = end if found.lastgroup == "line" else max(end, start + 1)


# JSON, and the reprs of Python, JavaScript, Ruby and Java.

_STRING = re.compile(r"""[bu]?(?:"((?:[^"\\]|\\.)*+)"|'((?:[^'\\\n]|\\.)*+)')""", re.DOTALL)
_BARE_KEY = re.compile(r":?([\w$.-]{1,60}+)(?=\s{0,2}(?::(?!//)|=))")
_BARE_VALUE = re.compile(r"""<[^<>\n]{1,200}>|[^\s,(){}\[\]"']++(?: [^\s,(){}\[\]"']++)*+""")
_OPENING = re.compile(r"([A-Za-z_][\w.]{0,60}+)?[{\[(]")
_SPACE, _LINK, _NEXT = re.compile(r"\s*"), re.compile(r"\s*(?:=>|[:=])"), re.compile(r"\s*(?:,|(?=[}\])]))")
_ESCAPE = re.compile(r"\\(?:x([0-9a-f]{2})|u([0-9a-f]{4})|U(000[0-9a-f]{5})|(.))", re.DOTALL)


def _unescaped(raw: str) -> str:
    def character(found: re.Match[str]) -> str:
        if found[4] is None:
            return chr(int(found[1] or found[2] or found[3], 16))
        return {"n": "\n", "t": "\t", "r": "\r", "\\": "\\", "'": "'", '"': '"'}.get(found[4], found[0])

    with suppress(ValueError):
        return well_formed(json.loads(f'"{raw}"', strict=False))
    return well_formed(_ESCAPE.sub(character, raw))


def _string(found: re.Match[str]) -> Field:
    group = found.lastindex or 1
    raw = found[group]

    def encode(new: str) -> str:
        escaped = json.dumps(new, ensure_ascii=raw.isascii())[1:-1]
        return escaped if group == 1 else escaped.replace('\\"', '"').replace("'", "\\'")

    return Field(_unescaped(raw) if "\\" in raw else raw, *found.span(group), encode)


def _bare(text: str, start: int, end: int) -> Field:
    field = stripped(text, start, end)
    return Field(field, field.start, field.end, as_number) if re.fullmatch(r"0|-?[1-9]\d*|-?\d+\.\d+", field) else field


def _literal(text: str, start: int) -> tuple[Any, int]:
    """Read as far as the text is well formed. Brackets with no key and no quoted string in them are prose."""
    at, is_data, is_broken = start, False, False

    def take(pattern: re.Pattern[str]) -> re.Match[str] | None:
        nonlocal at
        found = pattern.match(text, at)
        at = found.end() if found else at
        return found

    def value(depth: int, may_be_key: bool) -> Any:
        nonlocal is_data
        take(_SPACE)
        if found := take(_STRING):
            is_data = True
            return _string(found)
        if found := take(_OPENING):
            inner = items(depth + 1) if depth < _DEEPEST else None
            return Pairs([(found[1], inner)]) if by_key.cue_of_key(found[1] or "") == by_key.SOMEONE else inner
        found = (may_be_key and take(_BARE_KEY)) or take(_BARE_VALUE)
        if not found or (not may_be_key and is_variable(found[0])):
            return None
        return _bare(text, *found.span(found.lastindex or 0))

    def items(depth: int) -> list[Any]:
        nonlocal at, is_data, is_broken
        pairs = Pairs()
        while not is_broken and take(_SPACE) and text[at : at + 1] not in ("}", "]", ")"):
            key, item = "", value(depth, True)
            if isinstance(item, Field) and take(_LINK):
                key, item, is_data = item, value(depth, False), True
            pairs.append((key, item))
            is_broken = is_broken or not take(_NEXT)
        at += not is_broken
        return pairs if any(isinstance(key, Field) for key, _ in pairs) else [item for _, item in pairs]

    tree = value(0, False)
    return tree if is_data else None, at


# XML and HTML.

_TAG = re.compile(
    r"<!\[CDATA\[(?P<raw>.*?)(?:\]\]>|\Z)|<!--(?P<comment>.*?)(?:-->|\Z)"
    r"|<(?P<closing>/?)(?P<tag>[A-Za-z][\w:.-]*+)(?P<attributes>(?:\s[^<>]*+)?/?)>",
    re.DOTALL,
)
_ATTRIBUTE = re.compile(r"""(?<![\w:.-])([\w:.-]++)\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s"'/]+))""")
_EMPTY_TAGS = frozenset("input meta br hr img link col".split())
_PLAIN_TAGS = frozenset("a b i u p em strong span div ul ol li td th dd code font small".split())
_ENDED_BY = {"li": ("li",), "td": ("td", "th"), "th": ("td", "th"), "tr": ("td", "th", "tr")}
"""HTML lets these elements go unclosed."""
_LABEL_TAGS = frozenset("dt th label key b strong".split())


def _markup(text: str, start: int, last_tag: int) -> tuple[Any, int]:
    """Read from the first tag to the last. An element becomes the pairs of its attributes, text and children."""
    stack, at = [("", Pairs())], start

    def add_text(end: int) -> None:
        if field := stripped(text, at, end):
            stack[-1][1].append(("text", Field(html.unescape(field), field.start, field.end, _escaped_text)))

    def close() -> None:
        tag, children = stack.pop()
        stack[-1][1].append((tag, _element(tag, children)))

    for found in _TAG.finditer(text, start) if start <= last_tag and _TAG.match(text, start) else ():
        add_text(found.start())
        at, tag = found.end(), (found["tag"] or "").rpartition(":")[2]
        if found["tag"] is None:
            stack[-1][1].append(("text", stripped(text, *found.span(found.lastgroup or 0))))
        elif found["closing"]:
            while any(tag == name for name, _ in stack[1:]):
                is_last = stack[-1][0] == tag
                close()
                if is_last:
                    break
        else:
            while stack[-1][0] in _ENDED_BY.get(tag, ()):
                close()
            attributes = _ATTRIBUTE.finditer(text, *found.span("attributes"))
            stack.append((tag, Pairs(map(_attribute, attributes))))
            is_empty = tag in _EMPTY_TAGS and not text.startswith(f"</{tag}", text.find("<", at))
            if found["attributes"].endswith("/") or is_empty or len(stack) > _DEEPEST:
                close()
        if at > last_tag:
            break
    while len(stack) > 1:
        close()
    return _element("", stack[0][1]), at


def _escaped_text(new: str) -> str:
    return html.escape(new, quote=False)


def _attribute(found: re.Match[str]) -> tuple[str, Field]:
    group = found.lastindex or 0
    return found[1], Field(html.unescape(found[group]), *found.span(group), html.escape)


def _element(tag: str, children: Pairs) -> Any:
    """Return a table as rows of cells. Elsewhere, a label such as `<dt>` becomes the key of what follows it."""
    if tag in ("table", "thead", "tbody", "tfoot"):
        rows = [row for name, child in children for row in (child if name in ("thead", "tbody") else [child])]
        return [row for row in rows if row and type(row) is list] + [row for row in rows if type(row) is not list]
    if tag == "tr":
        return [child for _, child in sorted(children, key=lambda pair: pair[0] not in ("td", "th"))]
    element, label = Pairs(), None
    for name, child in children:
        element.append((label or ("text" if name in _PLAIN_TAGS else name), child))
        said = tables.label_of(child) or ""
        is_label = name in _LABEL_TAGS or said.endswith(":")
        label = str(said) if is_label and name in _PLAIN_TAGS | _LABEL_TAGS and by_key.cue_of_key(said) else None
    return element


# YAML, headers, INI files and forms.

_LINE = re.compile(
    r"(?P<indent>[ \t]*)(?P<dash>[-*•] +)?"
    r"(?:\**(?P<key>[^\W\d][\w.#/-]{0,40}+(?: [\w.#/-]{1,20}+){0,3})\**"
    r"(?::\**(?:[ \t]+|(?=\r?$))| += +|=(?=[^\s&]*\r?$)))?"
    r"(?P<value>[^\n]*)\n?",
    re.MULTILINE,
)


_NO_VALUE = re.compile(r"\?$|^(?:[\w.]+\[[A-Za-z]|(?:str|int|bool)\b)")
"""A question, or a variable's type."""


def _lines(text: str, start: int) -> tuple[Any, int] | None:
    """Read lines that have a key or a dash, nested by their indents. A line alone must be a cookie or a path."""
    root = Pairs()
    stack, at, count, label = [(-1.0, root)], start, 0, ""
    while at < len(text) and (line := _LINE.match(text, at)):
        key, indent = line["key"], len(line["indent"])
        is_continued = count and indent > stack[-1][0] >= 0 and line["value"].strip()
        if not (key or (count and line["dash"]) or is_continued):
            break
        at, count, label = line.end(), count + 1, key or label
        while stack[-1][0] >= indent + 0.5 * bool(line["dash"]) or len(stack) > _DEEPEST:
            stack.pop()
        if line["dash"] and key:  # an item of a list, or a bullet before a label
            stack[-1][1].append(("item", item := Pairs()))
            stack.append((indent + 0.5, item))
        field = _bare(text, *line.span("value"))
        if key and field in ("", "|", ">", "|-", ">-"):
            stack[-1][1].append((stripped(text, *line.span("key")), inner := Pairs()))
            stack.append((line.start("key") - line.start(), inner))
            continue
        if quoted := _STRING.fullmatch(text, field.start, field.end):
            field = _string(quoted)
        name = stripped(text, *line.span("key")) if key else "item"
        if sum(word in words("function") for word in field[:200].lower().split()) > 2 or _NO_VALUE.search(field):
            stack[-1][1].append(("sentence", Pairs([(name, None), ("said", field)])))
        elif key == "Name" and not (line["dash"] or indent or by_key.cue_of_key(field)):
            stack[-1][1].extend([(name, None), ("full_name", field)])
        else:
            stack[-1][1].append((name, field))
    return (root, at) if count > 1 or by_key.cue_of_key(label) in (by_key.COOKIE, by_key.FILE) else None


# Query strings, form bodies and percent-encoded paths.

_PARAMETER = re.compile(r"(?:^|[?&#;])([\w.%\[\]$-]{1,80})=([^&#]*)")


def _url(text: str, start: int, end: int) -> tuple[Any, int]:
    """Read one word's parameters. A URL that is personal as a whole is left to its detector."""
    url = text[start:end].rstrip(".,;:!?")
    if not re.search(r"[?&][\w.%$-]{1,80}=|%[0-9A-Fa-f]{2}|=\w+\+\w", url):
        return None, start
    if any(span.kind == "url" for span in contacts.find_online(url)):
        return None, end
    parameters = list(_PARAMETER.finditer(url))
    path = re.compile(r"[^/?]+").finditer(url, 0, parameters[0].start() if parameters else len(url))
    pairs = Pairs(("segment", _percent(found, 0, start, unquote)) for found in path if "%" in found[0])
    pairs += [(unquote(found[1]), _percent(found, 2, start, unquote_plus)) for found in parameters]
    return pairs, start + len(url)


def _percent(found: re.Match[str], group: int, offset: int, decode: Callable[[str], str]) -> Field:
    raw = found[group]

    def encode(new: str) -> str:
        encoded = quote(new, safe="".join(set(raw) & set("@:/,;=!*$")))
        return encoded if "%20" in raw or decode is unquote else encoded.replace("%20", "+")

    return Field(decode(raw), offset + found.start(group), offset + found.end(group), encode)
