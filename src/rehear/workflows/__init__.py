"""Several strategies for one decision, compared over the same cases and the same recorded responses."""

from rehear.workflows.evaluating import StrategyRuns, compare_strategies, read_workflow, replay_strategies
from rehear.workflows.report import StrategiesReport

__all__ = ["StrategiesReport", "StrategyRuns", "compare_strategies", "read_workflow", "replay_strategies"]
