"""The page of what `monitor` finds."""

import math

from rehear.reports.html.page import render
from rehear.reports.html.plots import Axis
from rehear.reports.monitoring import Monitoring
from rehear.reports.text import monitoring as words

_TONES = {"holding": "good", "not-enough-evidence": "open", "broken": "bad"}


def monitoring_html(found: Monitoring) -> str:
    periods, target = found.periods, found.promises[0].target_accuracy
    lowest = min([target, *(period.accuracy for period in periods if period.accuracy is not None)])
    busiest = max([4, *(period.decisions for period in periods)])
    step = 10 ** int(math.log10(busiest / 4))
    return render(
        "monitoring.html",
        styles=["report.css", "monitoring.css"],
        scripts=[],
        found=found,
        words=words,
        verdict={
            "tone": _TONES[found.status],
            "headline": words.headline(found),
            "reasons": list(words.reasons(found)),
        },
        target=target,
        accuracy=Axis(1 - Axis.reaching((1 - lowest) * 1.5).high, 1),
        volume=Axis(0, 4 * step * math.ceil(busiest / 4 / step)),
        review=Axis.reaching(max([0, *(period.review_rate or 0 for period in periods)])),
    )
