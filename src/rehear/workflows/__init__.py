"""Several strategies for one decision, compared over the same cases and the same recorded responses."""

from rehear.workflows.folder import Workflow, read_workflow
from rehear.workflows.report import WorkflowReport
from rehear.workflows.running import compare_strategies, replay_strategies

__all__ = ["Workflow", "WorkflowReport", "compare_strategies", "read_workflow", "replay_strategies"]
