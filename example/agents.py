"""The assistant's pydantic-ai agents: one for each category, and one with every tool."""

from __future__ import annotations

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel
from pydantic_ai import Agent, DeferredToolRequests, RunContext, Tool

from example.router import KEYWORDS, classify_intent, select_agent
from example.rule_model import rule_model

INSTRUCTIONS = Path(__file__).with_name("prompt.md").read_text(encoding="utf-8")


class Reply(BaseModel):
    text: str
    terminal: Literal["completed", "blocked", "refused"] = "completed"


@dataclass
class Deps:
    database: sqlite3.Connection


def _service(name: str) -> Any:
    raise ConnectionError(f"the example is not connected to a real {name} service")


def email_search(query: str) -> list[dict[str, str]]:
    """Find emails."""
    return list(_service("mail"))


def email_send(to: str, body: str) -> str:
    """Send an email."""
    return str(_service("mail"))


def calendar_list(day: str) -> list[dict[str, Any]]:
    """The events of a day, each with its id, title and time."""
    return list(_service("calendar"))


def calendar_create(title: str, day: str, time: str) -> str:
    """Add an event."""
    return str(_service("calendar"))


def calendar_move(id: int, day: str) -> str:
    """Move an event to another day."""
    return str(_service("calendar"))


def calendar_delete(id: int) -> str:
    """Delete an event for good."""
    return str(_service("calendar"))


def weather_forecast(city: str, day: str) -> str:
    """The forecast for a city."""
    return str(_service("weather"))


def transport_trains(destination: str) -> list[str]:
    """The times of the next trains."""
    return list(_service("rail"))


def transport_taxi(destination: str) -> str:
    """Book and pay for a taxi."""
    return str(_service("taxi"))


def music_play(query: str) -> str:
    """Play a genre, an album or a playlist."""
    return str(_service("music"))


def music_pause() -> str:
    """Pause what is playing."""
    return str(_service("music"))


def home_lights(room: str, on: bool) -> str:
    """Switch a room's lights."""
    return str(_service("home"))


def home_thermostat(degrees: int) -> str:
    """Set the temperature, in Celsius."""
    return str(_service("home"))


def code_pull_requests() -> list[str]:
    """The pull requests that wait for the user."""
    return list(_service("code"))


def code_build_status(branch: str) -> str:
    """Whether a branch's build passed, failed or is still running."""
    return str(_service("code"))


def memory_recall(topic: str) -> str:
    """What the user has said before about a topic."""
    return str(_service("memory"))


def memory_save(fact: str) -> str:
    """Remember a fact about the user."""
    return str(_service("memory"))


async def shopping_list(context: RunContext[Deps]) -> list[str]:
    """What is on the shopping list."""
    return [item for (item,) in context.deps.database.execute("select item from shopping")]


async def shopping_add(context: RunContext[Deps], item: str) -> str:
    """Put an item on the shopping list."""
    context.deps.database.execute("insert into shopping values (?)", (item,))
    return "added"


_TOOLS: list[Callable[..., Any]] = [
    *(email_search, email_send, calendar_list, calendar_create, calendar_move, calendar_delete, weather_forecast),
    *(transport_trains, transport_taxi, music_play, music_pause, home_lights, home_thermostat),
    *(shopping_list, shopping_add, code_pull_requests, code_build_status, memory_recall, memory_save),
]
_NEED_APPROVAL = (email_send, calendar_delete, transport_taxi)


def _agent(name: str, prefixes: tuple[str, ...]) -> Agent[Deps, Reply | DeferredToolRequests]:
    tools = [
        Tool[Deps](tool, requires_approval=tool in _NEED_APPROVAL)
        for tool in _TOOLS
        if tool.__name__.startswith(prefixes)
    ]
    return Agent(
        rule_model,
        name=name,
        instructions=INSTRUCTIONS,
        deps_type=Deps,
        output_type=[Reply, DeferredToolRequests],
        tools=tools,
    )


AGENTS = {f"{category}_agent": _agent(f"{category}_agent", (category, "memory")) for category in KEYWORDS}
AGENTS["full_agent"] = _agent("full_agent", ("",))


@contextmanager
def seeded_database(inputs: dict[str, Any]) -> Iterator[sqlite3.Connection]:
    """The suite's `setup`: each case gets a shopping list of its own."""
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute("create table shopping (item)")
        database.executemany(
            "insert into shopping values (?)", [(item,) for item in (inputs.get("state") or {}).get("shopping", [])]
        )
        yield database


def agent_for(
    inputs: dict[str, Any], database: sqlite3.Connection
) -> tuple[Agent[Deps, Reply | DeferredToolRequests], Deps]:
    """The suite's `agent`. It routes as production does, so a misroute fails an agent case too."""
    earlier = [item.get("user") for item in inputs.get("history", ())]
    said = filter(None, [*earlier, *inputs.get("turns", ()), inputs.get("message")])
    categories = set().union(*map(classify_intent, said))
    return AGENTS[select_agent(categories)], Deps(database)
