"""What the miner and eval agree on about Langfuse and Logfire. Reading a log needs it, and no HTTP client."""

EXPERIMENT_ENVIRONMENT = "sdk-experiment"
"""The environment of tracegold's own runs on both platforms, which the miner leaves out."""
LANGFUSE_ENVIRONMENTS = "langfuse-"
"""How the environments of Langfuse's own evaluators and experiments begin."""

TEXT_SCORES = ("TEXT", "CORRECTION")
"""The types of Langfuse score that hold free text, which is never feedback."""
JUDGE_SOURCE = "EVAL"
"""The source of a score that a Langfuse judge gave. It is feedback only if the config names it."""


def is_experiment(environment: object) -> bool:
    return environment == EXPERIMENT_ENVIRONMENT or str(environment).startswith(LANGFUSE_ENVIRONMENTS)
