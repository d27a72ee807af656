from . import documents as documents, shapes as shapes, stats as stats, toolkit as toolkit, workflows as workflows
from .archive.records import Row as Row
from .cases.case import Case as Case, Provenance as Provenance
from .cases.reading import read_cases as read_cases
from .cases.source import CaseFile as CaseFile
from .errors import (
    InvalidCases as InvalidCases,
    ModelError as ModelError,
    NotCertified as NotCertified,
    RehearError as RehearError,
    Stopped as Stopped,
)
from .evidence.audit.tree import audit as audit
from .evidence.checking import check as check
from .evidence.guides import docs as docs
from .evidence.measuring import baseline as baseline, suite as suite
from .exporting import compare as compare, report as report
from .fitting.fit import fit as fit
from .models.exchange import Origin as Origin, Request as Request, Response as Response, Usage as Usage
from .models.model import Model as Model, Provider as Provider
from .models.questions import Choose as Choose, Score as Score, YesNo as YesNo
from .models.wire import Wire as Wire
from .policy import Policy as Policy
from .preparing.split import split as split
from .preparing.validate import validate as validate
from .production.decide import Decided as Decided, Decider as Decider, decide as decide
from .production.replaying import replay_log as replay_log
from .production.monitor import monitor as monitor
from .production.sample import sample as sample
from .recipes.context import Context as Context, Tokens as Tokens
from .recipes.judge import Judge as Judge
from .recipes.recipe import Recipe as Recipe, recipe as recipe
from .relaying.clients import wrap as wrap
from .reports.comparison import Comparison as Comparison, MultiComparison as MultiComparison
from .reports.html.comparison import comparison_html as comparison_html
from .reports.html.report import report_html as report_html
from .reports.report import Report as Report
from .reports.run import Run as Run, read_run as read_run
from .review.server import review as review
from .running.certify import certify as certify
from .running.replay import replay as replay
from .running.several_models import estimate as estimate, evaluate as evaluate
from .scoring.list_contract import ListContract as ListContract
from .scoring.scorer import Issue as Issue, Mark as Mark, Scorer as Scorer
from .starting.demo import demo as demo
from .starting.project import init as init
from .starting.recipes import describe as describe, list_recipes as list_recipes

__version__: str
