"""Several strategies for one decision, compared over the same cases and the same recorded responses."""

from rehear.workflows.evaluating import compare_strategies
from rehear.workflows.folder import Workflow, read_workflow
from rehear.workflows.replaying import replay_strategies
from rehear.workflows.report import WorkflowReport

__all__ = ["Workflow", "WorkflowReport", "compare_strategies", "read_workflow", "replay_strategies"]
