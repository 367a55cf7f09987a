"""The shape of `tracegold.yaml`, apart from its suites."""

from __future__ import annotations

from typing import Any, Literal, Self, TypeVar

from pydantic import ConfigDict, Field, model_validator

from tracegold.config.sources import SourceConfig
from tracegold.config.suites import SuiteConfig, System
from tracegold.errors import suggest
from tracegold.util.validation import Pattern, Seconds, Strict, Text, Texts, refuse_key

AnySystem = TypeVar("AnySystem", bound=System)


class RoutingConfig(Strict):
    router: Text | None = None
    select: Text | None = None
    categories: dict[str, Texts] = {}
    neutral_tools: Texts = []
    neutral_categories: Texts = []
    timeout: Seconds = Field(default=10, gt=0)
    concurrency: int = Field(default=16, gt=0)
    probes: int = Field(default=50_000, ge=0)
    live: bool = False
    version: Text | None = Field(default=None, min_length=1)
    max_calls: int | None = Field(default=None, ge=0)

    def is_scored_by(self, suite: SuiteConfig, system: System | None = None) -> bool:
        """Return whether running a suite, or one of its providers, calls this router."""
        return suite.kind == "routing" and self.router is not None and (system or suite).task in (None, self.router)


class SignalConfig(Strict):
    """The keys that every signal has. The signal itself declares and checks the others."""

    model_config = ConfigDict(extra="allow")

    kind: Text
    suite: Text
    per_group: int | None = Field(default=None, ge=0)


class FragmentsConfig(Strict):
    filter: Text = "builtin"
    keep: list[Pattern] = []
    drop: list[Pattern] = []


class SanitiseConfig(Strict):
    names: Literal["model", "list"] = "model"
    model_path: Text | None = None
    allow: Texts = []
    deny: Texts = []
    patterns: dict[str, Pattern] = {}
    detectors: Texts = []


class DraftsConfig(Strict):
    recipients: Texts = []


class Config(Strict):
    version: int = 1
    project: Text = "tracegold"
    sources: dict[str, SourceConfig] = {}
    meaning: Text | None = None
    routing: RoutingConfig = RoutingConfig()
    signals: list[SignalConfig] = []
    fragments: FragmentsConfig = FragmentsConfig()
    sanitise: SanitiseConfig = SanitiseConfig()
    drafts: DraftsConfig = DraftsConfig()
    suites: dict[str, SuiteConfig] = {}

    @model_validator(mode="before")
    @classmethod
    def _empty_sections(cls, data: Any) -> Any:
        if isinstance(data, dict) and isinstance(data.get("version"), int) and data["version"] > 1:
            raise refuse_key("version", "this config is from a newer tracegold. Upgrade tracegold.")
        return {key: value for key, value in data.items() if value is not None} if isinstance(data, dict) else data

    @model_validator(mode="after")
    def _signals_name_suites(self) -> Self:
        for signal in self.signals:
            if signal.suite not in self.suites:
                raise refuse_key("signals", f"there is no suite `{signal.suite}`. {suggest(signal.suite, self.suites)}")
        return self

    @model_validator(mode="after")
    def _known_meaning(self) -> Self:
        if self.meaning not in (None, "model", "words") and ":" not in str(self.meaning):
            advice = suggest(str(self.meaning), ["model", "words", "module:function"])
            raise refuse_key("meaning", f"`meaning` cannot be that. {advice}")
        return self

    @model_validator(mode="after")
    def _live_router_makes_suites_live(self) -> Self:
        """Mark whatever scores a live router as live, unless it says otherwise, so that nothing free pays for it."""

        def marked(suite: SuiteConfig, system: AnySystem) -> AnySystem:
            inherits = system.live is None and self.routing.is_scored_by(suite, system)
            return system.model_copy(update={"live": True}) if inherits else system

        for name, suite in self.suites.items() if self.routing.live else ():
            providers = {key: marked(suite, each) for key, each in suite.providers.items()}
            self.suites[name] = marked(suite, suite).model_copy(update={"providers": providers})
        return self

    @property
    def chosen_meaning(self) -> str:
        """Return `meaning`. By default, a project that downloads no name model downloads no sentence model either."""
        return self.meaning or ("words" if self.sanitise.names == "list" or self.sanitise.model_path else "model")

    @property
    def agent_suite(self) -> str | None:
        """Return the first agent suite that takes real traffic, to which an agent's slips are sent."""
        return next((name for name, each in self.suites.items() if each.kind == "agent" and not each.synthetic), None)
