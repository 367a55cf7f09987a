"""What the miner and eval agree on about Langfuse and Logfire. Reading a log needs it, and no HTTP client."""

EXPERIMENT_ENVIRONMENT = "sdk-experiment"
"""The environment of tracegold's own runs on both platforms, which the miner leaves out."""
LANGFUSE_ENVIRONMENTS = "langfuse-"
"""How the environments of Langfuse's own evaluators and experiments begin."""


def is_experiment(environment: object) -> bool:
    return environment == EXPERIMENT_ENVIRONMENT or str(environment).startswith(LANGFUSE_ENVIRONMENTS)


def is_feedback(data_type: object, source: object, is_named: bool) -> bool:
    """Say whether a Langfuse score rates a turn. Free text never does, and a judge only if the config names it."""
    return data_type not in ("TEXT", "CORRECTION") and (is_named or source != "EVAL")
