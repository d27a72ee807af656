"""Pay for a model's answers once, keep them as evidence, and decide again offline as often as you like."""

from typing import TYPE_CHECKING

from rehear.lazy import lazy_names
from rehear.version import VERSION

__version__ = VERSION

if TYPE_CHECKING:
    from rehear import shapes as shapes
    from rehear import stats as stats
    from rehear.archive.records import Row as Row
    from rehear.cases.case import Case as Case
    from rehear.cases.case import Provenance as Provenance
    from rehear.cases.reading import read_cases as read_cases
    from rehear.cases.source import CaseFile as CaseFile
    from rehear.errors import InvalidCases as InvalidCases
    from rehear.errors import ModelError as ModelError
    from rehear.errors import NotCertified as NotCertified
    from rehear.errors import RehearError as RehearError
    from rehear.errors import Stopped as Stopped
    from rehear.evidence.audit.tree import audit as audit
    from rehear.models.exchange import Origin as Origin
    from rehear.models.exchange import Response as Response
    from rehear.models.exchange import Usage as Usage
    from rehear.models.model import Model as Model
    from rehear.models.questions import Choose as Choose
    from rehear.models.questions import Score as Score
    from rehear.models.questions import YesNo as YesNo
    from rehear.policy import Policy as Policy
    from rehear.preparing.split import split as split
    from rehear.preparing.validate import validate as validate
    from rehear.production.decide import Decider as Decider
    from rehear.production.decide import decide as decide
    from rehear.recipes.context import Context as Context
    from rehear.recipes.context import Tokens as Tokens
    from rehear.recipes.recipe import Recipe as Recipe
    from rehear.recipes.recipe import recipe as recipe
    from rehear.reports.compare import compare as compare
    from rehear.reports.html.comparison import comparison_html as comparison_html
    from rehear.reports.html.report import report_html as report_html
    from rehear.reports.run import Run as Run
    from rehear.reports.run import read_run as read_run
    from rehear.running.estimate import estimate as estimate
    from rehear.running.evaluate import evaluate as evaluate
    from rehear.running.replay import replay as replay
    from rehear.scoring.list_contract import ListContract as ListContract
    from rehear.scoring.scorer import Issue as Issue
else:
    _NAMES = {
        "archive.records": ("Row",),
        "cases.case": ("Case", "Provenance"),
        "cases.reading": ("read_cases",),
        "cases.source": ("CaseFile",),
        "errors": ("InvalidCases", "ModelError", "NotCertified", "RehearError", "Stopped"),
        "evidence.audit.tree": ("audit",),
        "models.exchange": ("Origin", "Response", "Usage"),
        "models.model": ("Model",),
        "models.questions": ("Choose", "Score", "YesNo"),
        "policy": ("Policy",),
        "preparing.split": ("split",),
        "preparing.validate": ("validate",),
        "recipes.context": ("Context", "Tokens"),
        "recipes.recipe": ("Recipe", "recipe"),
        "reports.compare": ("compare",),
        "reports.html.comparison": ("comparison_html",),
        "reports.html.report": ("report_html",),
        "reports.run": ("Run", "read_run"),
        "production.decide": ("Decider", "decide"),
        "running.estimate": ("estimate",),
        "running.evaluate": ("evaluate",),
        "running.replay": ("replay",),
        "scoring.list_contract": ("ListContract",),
        "scoring.scorer": ("Issue",),
        "shapes": (),
        "stats": (),
    }
    __all__ = ["__version__"]
    __getattr__ = lazy_names(globals(), _NAMES)
