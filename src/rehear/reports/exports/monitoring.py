"""What `monitor` finds, as Markdown."""

from rehear.reports.exports.markdown import OPENING, folded, prose, table
from rehear.reports.monitoring import Monitoring
from rehear.reports.text import monitoring as words


def monitoring_markdown(found: Monitoring) -> str:
    signals = "\n".join(f"- {prose(signal.detail)}" for signal in found.signals)
    blocks = [
        f"## {words.headline(found)}",
        prose(" ".join(words.reasons(found)).replace("`", "")),
        table(words.PROMISE_ALIGNMENT, words.promise_rows(found)),
        prose(words.traffic_sentence(found)),
        words.unsampled_sentence(found),
        signals and f"### {words.SIGNALS}\n\n{signals}",
        *(f"> **Caution:** {prose(caution)}" for caution in words.cautions(found)),
        folded(f"In periods of {found.period}", table(words.PERIOD_ALIGNMENT, words.period_rows(found))),
    ]
    return OPENING + "\n\n".join(filter(None, blocks)) + "\n"
