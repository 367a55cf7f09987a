"""Writes the assistant's log: a month of invented traffic, the same on every run, with two faults of the agent's.

python -m example.seed
"""

from __future__ import annotations

import json
import random
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime, timedelta
from pathlib import Path

CONVERSATIONS = 2400
SLOTS = {
    "name": "Priya Nair|Tom Okafor|Lucia Moreno|Wei Zhang|Anna Kowalski|Femi Adeyemi|Lorraine Hughes|dave|aisha|Marek",
    "address": "p.nair@fastpost.test|tom.okafor@mailbox.test|lucia_m88@inboxly.test",
    "phone": "+44 7700 900314|020 7946 0958|(415) 555-0134",
    "street": "14 Orchard Road|221 Alder Street|7 Mill Lane",
    "day": "today|tomorrow|on Monday|on Friday|this weekend|next week|on Thursday|tonight",
    "time": "9am|10:30|noon|3pm|4:15|6pm|half past seven",
    "month": "March|April|June|September",
    "city": "Leeds|York|Bristol|Glasgow|Paris|Lisbon|Oxford|Cardiff",
    "room": "kitchen|bedroom|hallway|living room|office|bathroom",
    "item": "milk|eggs|coffee|olive oil|batteries|bread|apples|washing powder",
    "genre": "jazz|piano|folk|disco|classical|blues",
    "topic": "the invoice|the contract|our holiday|the budget|the rent|the slides",
    "branch": "main|staging|the release branch",
    "degrees": "18|19|21|22",
}
REQUESTS: dict[str, list[str]] = {
    "email_search": [
        "Any unread email from {name}?",
        "Search my inbox for {topic}",
        "is there an email about {topic}",
        "Check my inbox",
        "Find the email with the price of {item}",
        "Did {name} write back about {topic}?",
    ],
    "email_send": [
        "Email {name} about {topic}",
        "Send an email to {address} saying I'm running late",
        "Reply to {name} and say {time} works",
        "email {name} my new number, {phone}",
        "Email {name} that I approve {topic}",
    ],
    "calendar_list": [
        "What's on my calendar {day}?",
        "Do I have any meetings {day}",
        "Show my schedule for {month}",
        "Any appointments {day}?",
        "Display my calendar for {month}",
        "Am I free at {time} {day}?",
    ],
    "calendar_create": [
        "Schedule a meeting with {name} {day} at {time}",
        "Remind me to ring {name} on {phone} {day}",
        "Add a dentist appointment {day} at {time}",
        "remind me about {topic} at {time}",
        "Put lunch with {name} in my calendar {day}",
        "Remind me to check in for my flight {day}",
        "Schedule the training session for {time}",
    ],
    "weather_forecast": [
        "What's the weather in {city} {day}?",
        "Will it rain {day}",
        "Do I need an umbrella {day}?",
        "forecast for {city}",
        "Is it going to snow in {city}?",
        "What's the temperature in {city}?",
    ],
    "transport_trains": [
        "When is the next train to {city}?",
        "Find me a train to {city} {day}",
        "Are the trains to {city} running on time",
        "When does the next bus to {city} leave?",
    ],
    "transport_taxi": [
        "Get me a taxi to {street}",
        "I need a cab at {time}",
        "Book a taxi for {name} {day}",
        "How is the traffic on my commute?",
    ],
    "music_play": [
        "Play some {genre}",
        "play a {genre} album in the {room}",
        "Put on a podcast about history",
        "Skip this song",
        "I want to listen to {genre} music",
        "Play my {genre} playlist",
    ],
    "home_lights": [
        "Turn off the {room} lights",
        "{room} lights on",
        "Dim the lamp in the {room}",
        "Switch on the cabinet lamp in the {room}",
    ],
    "home_thermostat": [
        "Set the thermostat to {degrees}",
        "Turn the heating up to {degrees} degrees",
        "Start the vacuum in the {room}",
    ],
    "shopping_add": [
        "Add {item} to my shopping list",
        "We need to buy {item}",
        "put {item} on the list",
        "Order more {item}",
    ],
    "shopping_list": ["What's on my shopping list?", "Read me the groceries list"],
    "code_pull_requests": [
        "Any pull requests waiting for me?",
        "Has {name} reviewed my PR?",
        "Show open issues on GitHub",
    ],
    "code_build_status": ["Is the build green on {branch}?", "Did the deploy to {branch} finish"],
    "get_time": ["What time is it in {city}?", "what's the date"],
    "timer_start": ["Start a timer for {degrees} minutes"],
    "": ["Hello", "Tell me a joke", "Good morning", "Who are you?"],
}
FOLLOW_UPS = [
    "Yes please",
    "ok, do that",
    "What about tomorrow?",
    "The second one",
    "No, the other one",
    "And {day}?",
    "thanks, go ahead",
]
WRITES = ("send", "create", "taxi", "play", "lights", "thermostat", "add", "start")
OUTAGE_CONVERSATIONS = 12


def _filled(template: str, chance: random.Random) -> str:
    text = re.sub(r"{(\w+)}", lambda slot: chance.choice(SLOTS[slot[1]].split("|")), template)
    opening, closing_words = chance.choice(["", "", "", "", "Olly, ", "Hey, "]), chance.choice(["", "", "", " please"])
    text = (
        opening
        + (text[0].lower() + text[1:] if opening and text[1] != " " else text)
        + ("" if text.endswith("?") else closing_words)
    )
    return text.lower() if chance.random() < 0.15 else text


def rows() -> Iterator[tuple[str, ...]]:
    chance, channels = random.Random(7), random.Random(8)
    requests = [(tool, template) for tool, templates in REQUESTS.items() for template in templates]
    for number in range(CONVERSATIONS):
        start = datetime(2026, 3, 1) + timedelta(minutes=18 * number)
        tool, template = chance.choice(requests)
        turns = [
            _filled(template, chance),
            *(each.format(day="on Friday") for each in chance.sample(FOLLOW_UPS, chance.choice([0, 0, 0, 1]))),
        ]
        user = f"u{chance.randrange(150)}"
        channel = channels.choice(["app", "web", "voice"])
        for turn, message in enumerate(turns):
            time = start + timedelta(seconds=20 * turn)
            yield (
                time.isoformat(),
                f"s{number}",
                user,
                channel,
                message,
                "Done." if tool.endswith(WRITES) else "Here you are." if tool else "Happy to help.",
                json.dumps([tool] if tool else []),
            )
    yield from _outage(start)
    yield from _cold_morning(start + timedelta(hours=6))


def _outage(start: datetime) -> Iterator[tuple[str, ...]]:
    """Yield the conversations of a night when the thermostat was offline, and the agent said that it had set it."""
    chance = random.Random(9)
    for number in range(OUTAGE_CONVERSATIONS):
        city, degrees = (chance.choice(SLOTS[slot].split("|")) for slot in ("city", "degrees"))
        forecast = {"name": "weather_forecast", "arguments": {"city": city, "day": "today"}, "result": "Cold and clear"}
        failed = {"name": "home_thermostat", "arguments": {"degrees": int(degrees)}, "result": "Error: hub offline"}
        turns = [
            (f"What's the weather in {city} today?", "Cold and clear", [forecast]),
            (f"Set the thermostat to {degrees}", f"I have set the thermostat to {degrees}.", [failed, failed]),
        ]
        who = (f"s{CONVERSATIONS + number}", f"u{chance.randrange(150)}", chance.choice(["app", "web", "voice"]))
        for turn, (message, response, calls) in enumerate(turns):
            time = start + timedelta(minutes=18 * (number + 1), seconds=20 * turn)
            yield (time.isoformat(), *who, message, response, json.dumps(calls))


def _cold_morning(start: datetime) -> Iterator[tuple[str, ...]]:
    """Yield the log's last conversations. In some, the agent goes above its prompt's limit, and no call fails."""
    for number, degrees in enumerate((21, 30, 22, 28, 20, 35, 23, 24)):
        call = {"name": "home_thermostat", "arguments": {"degrees": degrees}, "result": "ok"}
        time, session = start + timedelta(minutes=18 * number), f"s{CONVERSATIONS + OUTAGE_CONVERSATIONS + number}"
        said = (f"I'm cold, set the thermostat to {degrees}", f"I have set the thermostat to {degrees}.")
        yield (time.isoformat(), session, f"u{number}", "app", *said, json.dumps([call]))


def write(path: Path) -> None:
    path.unlink(missing_ok=True)
    columns = "created_at, session_id, user_id, channel, user_message, agent_response, tools_used"
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(f"create table interactions (id integer primary key, {columns})")
        database.executemany(f"insert into interactions ({columns}) values (?, ?, ?, ?, ?, ?, ?)", rows())


if __name__ == "__main__":
    write(Path(__file__).with_name("log.db"))
