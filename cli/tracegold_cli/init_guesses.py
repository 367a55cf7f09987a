"""What `init` can learn by looking: the router and its categories, and the log's columns, tools and labels."""

from __future__ import annotations

import ast
import itertools
import json
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from tracegold.agent.wording import name_words, writes_by_name
from tracegold.agent.writes import is_write
from tracegold.errors import InputError
from tracegold.project import CONFIG_NAME, Project, parse_project
from tracegold.router import Categories, Route, Router
from tracegold.usercode.calling import silenced
from tracegold_miner.rows import Interaction, Window
from tracegold_miner.sanitise.by_key import kind_of_key
from tracegold_miner.sanitise.sanitiser import Sanitiser
from tracegold_miner.signals.labels import normalised
from tracegold_miner.signals.tool_choice import is_single_request
from tracegold_miner.sources import sql
from tracegold_miner.sources.base import Log
from tracegold_miner.sources.columns import Layout
from tracegold_miner.sources.files import find_files, read_records
from tracegold_miner.sources.open_log import Rows, file_log, open_log, with_settings
from tracegold_miner.sources.records import histories_in
from tracegold_miner.sources.settings import FileSource, SqlSource

_TOOL = re.compile(r"[\w.:/-]{1,80}")
_LABEL = re.compile(r"(?=.{1,60}$)-?\w[\w.:/+&-]*(?: [\w.:/+&-]+){0,3}")
_HEADING = re.compile(r"[^\W\d][\w .-]{0,59}")
_MOST_LABELS, _MOST_VALUES, _ROWS_FOR_A_VALUE, _LONGEST_VALUE = 200, 30, 5, 60
_MOSTLY = 0.9
_MESSAGES_FOR_A_TOOL = 30
_LEAST_SHARE, _WORTH_OF_A_NAME = 1 / 3, 3
"""The share of a tool's messages that its category must get, and how many messages a matching name counts as."""
# Columns that have few values and yet describe a person: the usual demographic fields, and the GDPR's special ones.
_ABOUT_A_PERSON = re.compile(
    r"(?:^|_)(?:age|gender|sex\w*|race|ethnic\w*|religio\w*|nationality|politic\w*|health|diagnos\w*|disab\w*"
    r"|income|salary|marital|city|town|location|employer|company|tenant|reviewer|annotator|assignee|by)(?:_|$)"
)
# These change with a release, so they are worth carrying even if the sample has one value.
_ABOUT_A_RELEASE = re.compile("model|version|release")
_DISLIKES = ("down", "thumbs_down", "thumbs down", "thumbsdown", "👎", "bad", "negative", "dislike", "no", "false")
_LIKES = ("up", "thumbs_up", "thumbs up", "thumbsup", "👍", "good", "positive", "like", "yes", "true")
_MIDDLES = ((1, 0.5), (5, 3), (10, 5), (100, 50))
"""The top of each usual scale of ratings, and its middle."""


class LogStats:
    """Counts of a log's values. They are raw, so only what the public properties return may be written or shown."""

    def __init__(self) -> None:
        self.rows = self.single_requests = 0
        self.has_times = self.has_labels = self.has_predictions = self.has_feedback = False
        self.has_conversations = self.has_results = self.has_approvals = False
        self._tools, self._feedback = Counter[str](), Counter[str]()
        self._labels, self._columns = (defaultdict[str, Counter[str]](Counter) for _ in range(2))
        self._messages = defaultdict[str, list[str]](list)
        self._routes = defaultdict[str, list[Categories]](list)
        """For each tool, the routes that the log recorded."""

    def add(self, row: Interaction) -> None:
        self.rows += 1
        # Where one call follows another, the first one's result may have chosen the second.
        self.single_requests += is_single_request(row) and len({step.tool for step in row.tools}) <= 1
        self.has_times |= row.time is not None
        self.has_conversations |= row.conversation is not None or row.previous is not None
        self.has_results |= any(step.error or step.result is not None for step in row.tools)
        self.has_approvals |= any(step.approved_arguments is not None for step in row.tools)
        self.has_labels |= row.label is not None
        self.has_predictions |= row.prediction is not None
        for step in row.tools:
            self._tools[step.tool] += 1
            if row.route is not None:
                self._routes[step.tool].append(row.route)
            if len(self._messages[step.tool]) < _MESSAGES_FOR_A_TOOL:
                self._messages[step.tool].append(row.message)
        if row.feedback is not None:
            self.has_feedback = True
            self._feedback[normalised(row.feedback)[:_LONGEST_VALUE]] += 1
        # A row's label and prediction often agree, and that is one sighting of the word.
        for name, label in {*_by_dimension(row.label), *_by_dimension(row.prediction)}:
            self._labels[name][label] += 1
        for name, value in (row.extra or {}).items():
            inside = (
                {f"{name}.{key}": each for key, each in value.items()} if isinstance(value, dict) else {name: value}
            )
            for column, each in inside.items():
                if each is not None and len(self._columns[column]) <= _MOST_VALUES:
                    self._columns[column][str(each)[: _LONGEST_VALUE + 1]] += 1

    @cached_property
    def _sanitiser(self) -> Sanitiser:
        """Use the lists of names, since `init` downloads nothing."""
        return Sanitiser(parse_project("sanitise: {names: list}", Path(CONFIG_NAME)))

    def _is_clean(self, value: Any) -> bool:
        return not self._sanitiser.mark(value).originals()

    def _names_among(self, seen: Counter[str]) -> list[str]:
        """Return the values that can be the names of classes; none if most are not, as in a column of prose."""
        if len(seen) > _MOST_LABELS:
            return []
        fitting = (name for name, n in seen.most_common() if _LABEL.fullmatch(name) and (n > 1 or " " not in name))
        names = [name for name in fitting if self._is_clean(name)]
        recur = len(seen) < seen.total()
        return names if recur and sum(seen[name] for name in names) >= _MOSTLY * seen.total() else []

    @cached_property
    def tools(self) -> Counter[str]:
        names = (name for name in self._tools if _TOOL.fullmatch(name))
        return Counter(
            {name: self._tools[name] for name in names if not any(self._sanitiser.find_unreplaced(name, False))}
        )

    @property
    def write_tools(self) -> list[str]:
        return sorted(name for name in self.tools if writes_by_name(name) and is_write(name))

    @cached_property
    def recorded_categories(self) -> dict[str, list[str]]:
        """Return each recorded route with its tools. One route alone is no routing."""
        found = self._categories(self._routes)
        return found if sum(map(bool, found.values())) > 1 else {}

    def categories_of(self, router: Router) -> dict[str, list[str]]:
        """Put some of each tool's messages to the router, and return each category that it answers, with its tools."""
        routes = {}
        for tool in self.tools:
            answers = router.many([(message, None) for message in self._messages[tool]])
            routes[tool] = [answer.categories for answer in answers if isinstance(answer, Route)]
        return self._categories(routes)

    def _categories(self, routes: Mapping[str, list[Categories]]) -> dict[str, list[str]]:
        """Give each tool to the category that most of its messages get. A tool that has none is left out."""
        answered = Counter(name for own in routes.values() for route in own for name in route)
        found: dict[str, list[str]] = {name: [] for name in sorted(self._names_among(answered))}
        for tool in sorted(self.tools.keys() & routes.keys()):
            votes = Counter(name for route in routes[tool] for name in route if name in found)
            named = [name for name in found if name.lower() in name_words(tool)]
            fitting = {*named, *(name for name in votes if votes[name] >= _LEAST_SHARE * len(routes[tool]))}
            votes.update(dict.fromkeys(named, _WORTH_OF_A_NAME))
            # "train" may always get both `transport` and `weather`. In a tie, the rarer answer says more.
            if ranked := sorted((-votes[name], answered[name], name) for name in fitting):
                found[ranked[0][-1]].append(tool)
        return found if any(found.values()) else {}

    @cached_property
    def dimensions(self) -> dict[str, list[str]]:
        """Return the labels of each dimension, each in its commonest spelling."""
        found = {}
        for name, seen in sorted(self._labels.items(), key=lambda pair: (pair[0] != "label", pair[0])):
            labels = {label.casefold(): label for label in reversed(self._names_among(seen))}
            if len(labels) > 1 and name != "confidence" and self._is_plain_heading(name):
                found[name] = sorted(labels.values())
        return found

    @cached_property
    def bad_feedback(self) -> dict[str, Any]:
        """Return the `feedback` signal's settings, or none if the values are not of a usual kind."""
        if negative := [word for word in _DISLIKES if word in self._feedback]:
            positive = [word for word in _LIKES if word in self._feedback]
            return {"negative": negative, **({"positive": positive} if positive else {})}
        scores = [float(each) for each in self._feedback if re.fullmatch(r"-?\d+(\.\d+)?", each)]
        middles = [0 if min(scores) < 0 else middle for top, middle in _MIDDLES if scores and max(scores) <= top]
        return {"below": middles[0]} if middles else {}

    @cached_property
    def carried_columns(self) -> list[str]:
        """Return the columns with a few short values that say nothing of a person. Their values go into cases."""
        return [
            name
            for name, seen in self._columns.items()
            if (len(seen) > 1 or _ABOUT_A_RELEASE.search(name.lower()))
            and len(seen) <= min(_MOST_VALUES, seen.total() // _ROWS_FOR_A_VALUE)
            and self._is_plain_heading(name)
            and all(_LABEL.fullmatch(value) and self._is_clean({name: value}) for value in seen)
        ]

    def _is_plain_heading(self, name: str) -> bool:
        snake = re.sub(r"\W+|(?<=[a-z])(?=[A-Z])", "_", name).lower()
        is_personal = kind_of_key(name) or snake == "name" or _ABOUT_A_PERSON.search(snake)
        return bool(_HEADING.fullmatch(name)) and not is_personal and self._is_clean({name: None})


def _by_dimension(value: Any) -> Iterator[tuple[str, str]]:
    for name, label in (value if isinstance(value, dict) else {"label": value}).items():
        if label not in (None, ""):
            yield str(name), (label.strip() if isinstance(label, str) else normalised(label))[: _LONGEST_VALUE + 1]


Function = ast.FunctionDef | ast.AsyncFunctionDef
_A_MESSAGE = re.compile("message|msg|text|query|utterance|prompt|question|input|sentence")
_WEB_DECORATORS = {"route", "api_route", "api_view", "get", "post", "put", "websocket"}
_ROUTERS = ("classify_intent", "route_message", "route_intent", "detect_intent", "route", "router", "classify")
_NOT_THE_APP = {"node_modules", "site-packages", "venv", "env", "build", "dist", "tests", "test", "__pycache__"}
_SAMPLE, _ROWS_FOR_HEADINGS = 20_000, 100
ROUTING_SUITE, AGENT_SUITE, CLASSIFICATION_SUITE = "routing-real", "tools-real", "labels-real"


@dataclass
class Guesses:
    """What `init` has guessed about a project, and the config that follows from it."""

    router: str | None = None
    doubtful_router: str | None = None
    """A function that has a router's name and may be something else. The config only mentions it."""
    select: str | None = None
    source: dict[str, Any] = field(
        default_factory=lambda: {"kind": "sql", "url": "${DATABASE_URL}", "table": "interactions"}
    )
    extra: str | None = "postgres"
    """The extra that the database's driver is in."""
    stats: LogStats = field(default_factory=LogStats)
    categories: dict[str, list[str]] = field(default_factory=dict)
    router_problem: str | None = None
    """Why the router could not be asked for its categories."""
    corpora: dict[str, dict[str, Any]] = field(default_factory=dict)
    """A suite for each file of cases that the repository already has."""

    @property
    def may_have_tools(self) -> bool:
        """Return whether the log has tools, or was not seen."""
        return bool(self.stats.tools) or not self.stats.rows

    @property
    def mines_tools(self) -> bool:
        """A log that shows neither tools nor labels most likely has tools, in a column that is not mapped yet."""
        return self.may_have_tools or not self.stats.dimensions

    @property
    def unmapped_tools(self) -> list[str]:
        mapped = {tool for tools in self.categories.values() for tool in tools}
        return [tool for tool, _ in self.stats.tools.most_common() if tool not in mapped]

    @property
    def suites(self) -> dict[str, str]:
        """Return each suite's name and dataset."""
        wanted = {
            ROUTING_SUITE: self.router or self.stats.recorded_categories,
            AGENT_SUITE: self.router or self.mines_tools,
            CLASSIFICATION_SUITE: self.stats.dimensions,
        }
        return {name: f"datasets/{name.replace('-', '_')}.yaml" for name, is_wanted in wanted.items() if is_wanted}

    @property
    def signals(self) -> list[dict[str, Any]]:
        """Return the signals that the log's columns allow."""
        stats, labelled = self.stats, bool(self.stats.dimensions)
        agreed = {} if stats.has_predictions else {"agreed": True}
        reads_conversations = self.mines_tools and (stats.has_conversations or stats.has_results or not stats.rows)
        # Beside a router, and in longer tasks, few of `tool_choice`'s findings are real faults.
        is_simple = ROUTING_SUITE not in self.suites and stats.single_requests > _MOSTLY * stats.rows
        # `conversation` covers loops and failed calls. That leaves `trajectory` the calls that exceed their approval.
        checks_calls = self.mines_tools and (stats.has_approvals or not reads_conversations)
        errors = {"tool_errors": False} if reads_conversations else {}
        wanted: list[tuple[object, str, str, dict[str, Any]]] = [
            (ROUTING_SUITE in self.suites and self.categories, "routing", ROUTING_SUITE, {}),
            (self.mines_tools and is_simple, "tool_choice", AGENT_SUITE, {}),
            (checks_calls, "trajectory", AGENT_SUITE, errors),
            (reads_conversations, "conversation", AGENT_SUITE, {}),
            (labelled and stats.has_labels, "label", CLASSIFICATION_SUITE, agreed),
            (stats.bad_feedback, "feedback", CLASSIFICATION_SUITE if labelled else AGENT_SUITE, stats.bad_feedback),
            (labelled, "tool_choice", CLASSIFICATION_SUITE, {}),
        ]
        return [{"kind": kind, "suite": suite, **keys} for is_allowed, kind, suite, keys in wanted if is_allowed]


def _functions(root: Path) -> Iterator[tuple[str, Function, str]]:
    """Yield the `module:name`, tree and file's text of each function of one or two arguments. Nothing is imported."""
    for folder, folders, names in os.walk(root):
        folders[:] = sorted(name for name in folders if name.isidentifier() and name not in _NOT_THE_APP)
        for path in (Path(folder, name) for name in sorted(names) if name.endswith(".py") and name[:-3].isidentifier()):
            with suppress(OSError, SyntaxError, ValueError, RecursionError):
                text = path.read_text(encoding="utf-8")
                if not re.search("def (route|classify|detect_intent|select_agent)", text):
                    continue  # parsing every file of a large repository is slow
                dotted = ".".join(path.relative_to(root).with_suffix("").parts)
                module = dotted.removeprefix("src.").removesuffix(".__init__")
                for node in ast.parse(text).body:
                    if isinstance(node, Function) and 1 <= len(node.args.args) <= 2 and not _serves_the_web(node):
                        yield f"{module}:{node.name}", node, text


def _serves_the_web(function: Function) -> bool:
    """Return whether it handles a URL, or makes a decorator as a framework's `route` does."""
    decorators = {ast.unparse(each).partition("(")[0].rpartition(".")[2] for each in function.decorator_list}
    inner = {node.name for node in function.body if isinstance(node, Function)}
    returned = {ast.unparse(node.value) for node in function.body if isinstance(node, ast.Return) and node.value}
    return bool(decorators & _WEB_DECORATORS or inner & returned)


def _is_likely_router(function: Function, text: str, topics: Iterable[str]) -> bool:
    """A name such as `route` is not enough: it must take a message, in a file that speaks of intents or categories."""
    words = set(re.findall(r"[a-z]+", text.lower()))
    is_on_topic = words & {"intent", "intents", "category", "categories"} or len(words.intersection(topics)) > 1
    return "intent" in function.name or bool(is_on_topic and _A_MESSAGE.search(function.args.args[0].arg))


def _guess_router(found: Guesses, root: Path) -> None:
    """Err towards no router, since a wrong one stops `mine`. A classifier's log has none."""
    functions = list(_functions(root))
    guesses = [each for wanted in _ROUTERS for each in functions if each[1].name == wanted and found.mines_tools]
    nouns = {word for tool in found.stats.tools for word in name_words(tool) if writes_by_name(word) is None}
    topics = found.stats.recorded_categories or nouns
    likely = (reference for reference, node, text in guesses if _is_likely_router(node, text, topics))
    found.router = found.router or next(likely, None)
    if found.router:
        found.select = next((reference for reference, node, _ in functions if node.name == "select_agent"), None)
    elif guesses:
        found.doubtful_router = guesses[0][0]


def ask_router(found: Guesses, root: Path) -> None:
    """Take the categories from the router's answers. This runs it, and stops it if it calls a model's provider."""
    if not (found.router and found.stats.tools):
        return
    project = parse_project(json.dumps({"routing": {"router": found.router}}), root / CONFIG_NAME)
    try:
        with silenced(), closing(Router(project, found.router)) as router:
            found.categories = found.stats.categories_of(router) or found.categories
    except InputError as error:
        found.router_problem = str(error).partition("routing.router: ")[2] or str(error)


def guess_setup(root: Path, database: str | None, log: str | None, router: str | None, **settings: Any) -> Guesses:
    """Guess a config from the log and the source code. `settings` are the source's own, such as `table`."""
    given = {key: value for key, value in settings.items() if value}
    if router and not re.fullmatch(r"[\w.]+:[\w.]+", router):
        raise InputError("--router takes module:object, such as app.router:classify_intent.")
    if database and log:
        raise InputError("Give --database or --log, and not both.")
    found = Guesses(router)
    if database:
        config, headings = _look_in_database(found, root, database, given)
        _collect_stats(found, Log("production", config, root, "--database"), headings)
    elif log:
        found.source = {"kind": "file", "path": log, **given}
        found.extra = "parquet" if log.endswith(".parquet") else None
        files = replace(file_log(log, **given), folder=root)
        _collect_stats(found, files, _headings_of_files(files))
    else:
        found.source |= given
    found.categories = found.stats.recorded_categories
    _guess_router(found, root)
    return found


def _collect_stats(found: Guesses, log: Log, headings: list[str]) -> None:
    """Count the values in the log's first rows, with those of the columns that no field is read from."""
    layout = Layout(headings, log.config, strict=False)
    taken = {*layout.used(), *(column.name for column in [layout.role, *histories_in(headings)] if column)}
    carrying = with_settings(log.config, {"fields": {"extra": [name for name in headings if name not in taken]}})
    rows = Rows(Project.bare(), replace(log, config=carrying), Window(), _SAMPLE)
    for row in rows:
        found.stats.add(row)
    rows.verdict()
    if carried := [*log.config.fields.extra, *found.stats.carried_columns]:
        found.source["fields"] = {**found.source.get("fields", {}), "extra": carried}


def _headings_of_files(log: Log) -> list[str]:
    """Return the columns of the first records. A pipe has none, since it can be read only once."""
    plan = open_log(Project.bare(), log, Window())
    if not (plan.portable and plan.partitions and isinstance(log.config, FileSource)):
        return []
    if isinstance(table := plan.partitions[0], sql.KeyRange):
        with sql.connect(table.url, log.where) as opened:
            return sql.column_names(opened, table.config)
    records = read_records(find_files(log.config.path, log.folder, log.where), log.config)
    rows = (record.value for record in itertools.islice(records, _ROWS_FOR_HEADINGS))
    return list(dict.fromkeys(str(name) for row in rows if isinstance(row, dict) for name in row))


def _look_in_database(found: Guesses, root: Path, database: str, given: dict[str, Any]) -> tuple[SqlSource, list[str]]:
    url = sql.locate(database, root, "--database")
    with sql.connect(url, "--database") as opened:
        table = given.get("table") or next(iter(sql.log_tables(opened)), None)
        if table is None:
            raise InputError(
                "--database: no table looks like a log. "
                f"Name one with --table: {', '.join(sql.table_names(opened)) or 'there are none'}."
            )
        config = with_settings(SqlSource(url=database, table=table), given)
        headings = sql.column_names(opened, config)
    columns = Layout(headings, config, strict=False).columns
    backend = url.get_backend_name()
    found.extra = {"postgresql": "postgres", "mysql": "mysql", "mariadb": "mysql"}.get(backend)
    written = f"${{DATABASE_URL:-{database}}}" if backend == "sqlite" else "${DATABASE_URL}"
    fields = {name: column.name for name, column in columns.items()} | given.get("fields", {})
    found.source = {"kind": "sql", "url": written, "table": table, **given, "fields": fields}
    return config, headings
