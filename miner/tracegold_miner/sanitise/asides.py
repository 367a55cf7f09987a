"""Leaves out what a case does not need: a user's asides, the agent's echo of them, and prose in results.

A private fact is often told in common words, so no detector finds it. It goes because nothing in the task uses it.
Words are only compared with other words of the same conversation, so this works with or without stand-ins.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from tracegold.util.values import decoded, leaves, plain
from tracegold_miner.rows import FlaggedRow, Interaction
from tracegold_miner.sanitise import embedded_formats
from tracegold_miner.sanitise.spans import Field, Pairs, is_status_word
from tracegold_miner.text.clauses import WANTS_ABROAD, Clause, clauses, roots, sentences, without
from tracegold_miner.text.words import ENGLISH, EVERYDAY, WORD, frequency, language_of

Item = dict[str, Any]
"""One item of a case's `history`."""
LEFT_OUT = "[…]"
"""In place of a result's text, when none of it is needed."""

_ON_TOPIC = 0.4  # the share of a clause's content words that the task must have too
_SHORT_CLAUSE, _SHORTEST_PROSE, _LONGEST_STATUS = 3, 5, 30  # words
_ANY_TASK = roots("name email address phone number know sure remember forgot")
_COURTESY = roots("help good morning afternoon evening sure great fine sorry today assistance question")
_ID = re.compile(r"\d{6}|[^\W\d]\d|\w@\w|\bname is\b")
_OPEN_QUESTION = re.compile(r"\b(?:what|why|how|which|reason|describe)\b[^.!?]*\?", re.IGNORECASE)
_POINTS_BACK = re.compile(r"\b(?:it|them)\b|\b(?:this|that)\W*$", re.IGNORECASE)
_SYMPATHY = re.compile(r"\b(?:(?:sorry|glad|happy) to hear|sorry for your|condolences|congratulations)\b", re.I)
_PERSONAL = re.compile(r"\b(?:I|[Mm]y|me|[Ss]?[Hh]e|[Hh]is|[Hh]er|him)\b")
_FREE_TEXT_PATH = re.compile(  # a note in any record, or a mail. A path is a tool's name and its keys, joined by dots
    r"\.\w*(?:note|comment|remark|memo)s?$|(?:mail|inbox|messag|sms).*\.(?:body|snippet|subject|text|content)$", re.I
)
_SENSITIVE_PATH = re.compile(  # what data protection law sets apart
    r"(?:\.(?:\w*_)?(?:allerg(?:y|ies)|diagnos[ie]s|medications?|medical_\w+|disabilit(?:y|ies)|religion|ethnicity"
    r"|sexual_?orientation|convictions?)|patient.*\.(?:conditions?|problems|history))(?=\.|$)",
    re.IGNORECASE,
)


def _roots_in(value: Any, keys: bool = False) -> set[str]:
    parts = (part for path, leaf in leaves(value) for part in (*(path if keys else ()), leaf))
    return roots(" ".join(str(part) for part in parts if part is not None))


def _share(said: set[str], topic: set[str]) -> float:
    return len(said & topic) / len(said) if said else 1


def _is_mostly_words(text: str) -> bool:
    """Return whether a text is mostly words, unlike code, a table or a list of ids."""
    tokens = text.split()
    return sum(token.strip('.,;:!?"()').replace("'", "").isalpha() for token in tokens) > 0.7 * len(tokens)


class Asides:
    """Finds what one conversation does not need. Its `history` has the same items, less that.

    A turn that was nothing but an aside is left as an empty text, so that steps keep their places.
    """

    def __init__(
        self,
        history: Sequence[Item],
        needed: Any = None,
        topic: Any = None,
        is_shared: Callable[[str], bool] = lambda _text: False,
    ) -> None:
        """`needed` holds the values that the fault or the expectation rests on. `topic` holds the app's own words,
        such as its instructions and schemas. `is_shared` says whether many users get a result's text.
        """
        calls = [item for item in history if "tool" in item]
        self._needed = _roots_in([needed, *(call.get("arguments") for call in calls)])
        self._topic = _ANY_TASK | self._needed | _roots_in([needed, topic], keys=True)
        for call in calls:
            self._topic |= _roots_in([call["tool"], call.get("arguments"), call.get("error")], keys=True)
            fields = [[*path, leaf] for path, leaf in leaves(call.get("result")) if not _is_note(path)]
            self._topic |= _roots_in([field for field in fields if not _PERSONAL.search(str(field[-1]))])
        self._is_shared = is_shared
        self._in_results = _roots_in([call.get("result") for call in calls])
        self._gone: set[str] = set()
        self.history = [dict(item) for item in history]
        self._trim_speech()
        self._trim_earlier_mail()
        spoken = (item.get("user") or item.get("agent") or "" for item in self.history)
        self._spoken = [roots(each.text) for text in spoken for each in sentences(text)]
        for item in self.history:
            if "result" in item:
                item["result"] = self._result(item["result"], item["tool"])

    def _trim_earlier_mail(self) -> None:
        """Where the last request is for an action, drop what the agent retold from mails and notes in earlier turns.

        Once nobody speaks of those sentences, they go from the results too.
        """
        last = max((index for index, item in enumerate(self.history) if "user" in item), default=0)
        earlier = self.history[:last]
        if not any("tool" in item for item in self.history[last:]):
            return
        results = [{item["tool"]: decoded(item["result"])} for item in earlier if "result" in item]
        # A reply takes its recipient and its subject from the mail's header, and needs no body for them.
        header = [leaf for path, leaf in leaves(results) if path[-1] in ("from", "sender", "to", "cc", "subject")]
        self._unsourced -= _roots_in(header)
        sought = self._unsourced | (self._needed & roots(self.history[last].get("user", "")))
        told = _roots_in([leaf for path, leaf in leaves(results) if _is_note(path)])
        for item in (item for item in earlier if "agent" in item):
            parts = sentences(item["agent"])
            said = [roots(part.text) for part in parts]
            retold = {index for index, each in enumerate(said) if len(each & told) > 1 and "?" not in parts[index].text}
            needed = {index for index in retold if said[index] & sought}
            if retold - needed:
                item["agent"] = without(parts, retold - needed)

    def _trim_speech(self) -> None:
        turns = [item for item in self.history if "user" in item]
        parts = [each for turn in turns for each in clauses(turn["user"])]
        has_request = any(each.asks for each in parts)
        in_requests = roots(" ".join(each.text for each in parts if each.asks and language_of(each.text) == ENGLISH))
        answers = roots(" ".join(each.text for each in parts if not each.tells))
        self._topic |= in_requests - _COURTESY
        self._unsourced = self._needed - answers
        question = ""
        for item, following in zip(self.history, [*self.history[1:], {}], strict=False):
            if "user" in item:
                # Where nobody asks for anything, the opening statement is the request.
                is_request = item is turns[-1] or "tool" in following or (item is turns[0] and not has_request)
                is_answered = "?" in question + following.get("agent", "")
                item["user"] = self._user_turn(item["user"], question, is_request, is_answered)
            elif "agent" in item:
                question = item["agent"] = self.without_echo(item["agent"])
                self._topic |= roots(question) - _COURTESY

    def _user_turn(self, text: str, question: str, is_request: bool, is_answered: bool) -> str:
        is_english = language_of(text) in (ENGLISH, None)
        parts = clauses(text) if is_english else sentences(text)
        said = [roots(part.text) for part in parts]
        wants = [part for part in parts if WANTS_ABROAD.search(part.text) and not is_english]
        # In another language a statement cannot be told from a command. A call or a full request shows what counts.
        is_full = any(len(part.text.split()) >= _SHORTEST_PROSE for part in wants)
        if not (is_english or is_full or any(each & self._needed for each in said)):
            return text
        asides: list[list[int]] = []
        for index, part in enumerate(parts):
            before = None if part.opens_sentence else parts[index - 1]
            is_conditional = part.is_condition or (before and before.is_condition)
            if part.asks or part in wants or is_conditional or self._is_needed(part, said[index]):
                continue
            if part.continues and asides and index - 1 in asides[-1]:
                asides[-1].append(index)
            elif part.tells or not is_english:
                asides.append([index, index - 1] if before and before.is_lead_in else [index])
        kept = [part for index, part in enumerate(parts) if not any(index in each for each in asides)]
        if asides and (_lacks_its_point(kept, question, is_request) if kept else is_request or is_answered):
            asides.remove(
                max(asides, key=lambda each: (_share(said[each[0]], self._topic), _plainness(parts[each[0]])))
            )
        dropped = {index for each in asides for index in each}
        for index, each in enumerate(said):
            (self._gone if index in dropped else self._topic).update(each)
        return without(parts, dropped) if dropped else text

    def _is_needed(self, clause: Clause, said: set[str]) -> bool:
        gives_value = _ID.search(clause.text) or (len(said) <= _SHORT_CLAUSE and any(map(str.isdigit, said)))
        is_only_source = said & self._unsourced
        return bool(gives_value or is_only_source) or _share(said, self._topic) >= _ON_TOPIC

    def without_echo(self, text: str) -> str:
        """Return what the agent or a model wrote, less the clauses that repeat an aside or answer it."""
        gone = self._gone - self._topic - self._in_results
        parts = clauses(text) if gone else []
        dropped = {index for index, part in enumerate(parts) if self._echoes(part.text, gone)}
        return without(parts, dropped) if dropped else text

    def _echoes(self, clause: str, gone: set[str]) -> bool:
        """Common words are an echo only in a clause that is off the task, such as "good luck with your job"."""
        if re.search(r'[{}]|":', clause):  # an answer in JSON must still parse
            return False
        repeated = {word for word in WORD.findall(clause) if roots(word) & gone}
        if _SYMPATHY.search(clause) or any(frequency(word) < EVERYDAY for word in repeated):
            return True
        theirs = roots(" ".join(re.findall(r"(?i)\byour \w+", clause)))
        return bool(len(repeated) > 1 or theirs & gone) and _share(roots(clause), self._topic) < _ON_TOPIC

    def _result(self, value: Any, path: str) -> Any:
        if isinstance(value, dict):
            return {name: self._result(item, f"{path}.{name}") for name, item in value.items()}
        if isinstance(value, list):
            return [self._result(item, path) for item in value]
        if isinstance(value, str) and (key := _SENSITIVE_PATH.search(path)) and not is_status_word(value):
            about = roots(f"{key[0].rpartition('.')[2]} {value}")
            return value if any(about & each for each in (*self._spoken, self._needed)) else LEFT_OUT
        if not isinstance(value, str) or " " not in value:
            return value
        # JSON, XML or a table inside a text must still parse, so only its fields are touched.
        pieces, at = [], 0
        for structure in embedded_formats.structures(value):
            pieces.append(self._prose(value[at : structure.start], path))
            at = structure.start
            for name, field in sorted(_fields(structure.tree, path), key=lambda pair: pair[1].start):
                trim = self._result if len(field) < len(value) else self._prose
                if field.start >= at and (kept := trim(str(field), name)) != field:
                    pieces += [value[at : field.start], field.encode_as(kept)]
                    at = field.end
            pieces.append(value[at : structure.end])
            at = max(at, structure.end)
        return "".join([*pieces, self._prose(value[at:], path)])

    def _prose(self, text: str, path: str) -> str:
        length, is_note = len(text.split()), bool(_FREE_TEXT_PATH.search(path))
        if length < (2 if is_note else _SHORTEST_PROSE) or not _is_mostly_words(text) or self._is_shared(text):
            return text
        parts = sentences(text)
        dropped = {index for index, part in enumerate(parts) if not self._is_used(part.text)}
        if not is_note and not _PERSONAL.search(text):  # a status, or a document that the request is about
            is_asked_about = any(len(roots(text) & each) > 1 for each in self._spoken)
            if length <= _LONGEST_STATUS or is_asked_about or len(dropped) < len(parts):
                return text
        if not dropped:
            return text
        return text.replace(text.strip(), without(parts, dropped) or LEFT_OUT)

    def _is_used(self, sentence: str) -> bool:
        """Return whether a call takes a value from a result's sentence, or someone speaks of what it says."""
        said = roots(sentence)
        if any(any(map(str.isdigit, word)) or word in self._unsourced for word in said & self._needed):
            return True
        return any(len(said & each) > 1 and _share(said, each) >= _ON_TOPIC for each in self._spoken)


def _is_note(path: Sequence[Any]) -> bool:
    return bool(_FREE_TEXT_PATH.search(".".join(["", *map(str, path)])))


def _fields(tree: Any, path: str) -> Iterable[tuple[str, Field]]:
    if isinstance(tree, Field):
        yield path, tree
    elif isinstance(tree, list):
        for name, item in tree if isinstance(tree, Pairs) else (("", item) for item in tree):
            yield from _fields(item, f"{path}.{name}" if name else path)


def _plainness(clause: Clause) -> tuple[bool, float]:
    """Sort a clause that names someone or something lowest, and then by its rarest word."""
    has_name = bool(re.search(r" [A-Z][a-z]", clause.text))
    return not has_name, min(map(frequency, WORD.findall(clause.text)), default=0)


def _lacks_its_point(kept: Sequence[Clause], question: str, is_request: bool) -> bool:
    """Return whether a statement is itself the request or the answer, as in "My card is stuck. What do I do?"."""
    rest = " ".join(part.text for part in kept)
    is_empty = not roots(rest) - _COURTESY
    if question:
        return is_empty and bool(_OPEN_QUESTION.search(question))
    asks = [part.text for part in kept if part.asks]
    return (is_empty and (is_request or bool(asks))) or any(map(_POINTS_BACK.search, asks))


def items_of(turn: Interaction) -> list[Item]:
    calls = [
        {"tool": step.tool, "arguments": step.arguments, "error" if step.error else "result": step.result}
        for step in turn.tools
    ]
    return [{"user": turn.message}, *calls, {"agent": turn.response or ""}]


def example_of(message: str, topic: Any, question: str | None = None) -> str:
    """Return a message less its asides. It is shown with no calls, so what only they need goes too."""
    return str(Asides([{"agent": question or ""}, {"user": message}], topic=topic).history[1]["user"])


def shown_message(entry: FlaggedRow) -> str:
    before = entry.row.previous
    return example_of(entry.message, [entry.tools, entry.finding.category], before.response if before else None)


def without_asides(
    entry: FlaggedRow, needed: Any = None, topic: Any = None, is_shared: Callable[[str], bool] = lambda _text: False
) -> tuple[FlaggedRow, bool]:
    """Return a flagged row less what its finding does not need, and whether that was anything."""
    row, finding = replace(entry.row, message=entry.message), entry.finding
    before = (entry.earlier[0] if entry.earlier else row).previous
    turns = [*filter(None, [before]), *entry.earlier, row]
    setup = entry.conversation.setup if entry.conversation else row.setup
    history = [item for turn in turns for item in items_of(turn)]
    asides = Asides(
        history,
        [needed, plain(finding.expected_output)],
        [topic, finding.category, entry.tools, list(setup or ())],
        is_shared,
    )
    if asides.history == history:
        return entry, False
    items, trimmed = iter(asides.history), list[Interaction]()
    for turn in turns:
        message = next(items)["user"]
        steps = tuple(replace(step, result=next(items).get("result", step.result)) for step in turn.tools)
        response = next(items)["agent"] or None
        if message or turn is row:
            previous = trimmed[-1] if trimmed else None
            trimmed.append(replace(turn, message=message, tools=steps, response=response, previous=previous))
    earlier = trimmed[1:-1] if before and asides.history[0]["user"] else trimmed[:-1]
    observed = {
        path: asides.without_echo(value) if path == "answer" and isinstance(value, str) else value
        for path, value in finding.observed.items()
    }
    return entry._replace(
        message=trimmed[-1].message,
        row=trimmed[-1],
        finding=replace(finding, why=asides.without_echo(finding.why), observed=observed),
        conversation=entry.conversation and replace(entry.conversation, turns=[*earlier, trimmed[-1]]),
        turn=len(earlier),
    ), True
