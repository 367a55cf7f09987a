from .api import assert_gate as assert_gate
from .api import load_run as load_run
from .api import run_suite as run_suite
from .api import run_suite_async as run_suite_async
from .history.compare import compare_runs as compare_runs
from .record import RunRecord as RunRecord
from .runtime.evaluators import AgentMatch as AgentMatch
from .runtime.evaluators import IntentMatch as IntentMatch
