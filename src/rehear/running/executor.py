"""Where recipes run. Wherever that is, the archive, the limits and the keys stay with the process that was started."""

from collections.abc import Awaitable

from rehear.archive.records import Row
from rehear.cases.case import Case
from rehear.models.transport import Transport
from rehear.running.tape import Source, Tape
from rehear.running.trial import Trial


class Executor:
    """Runs recipes in this process."""

    width = 1
    """How many cases must be under way to keep it busy."""

    def __init__(self, trial: Trial) -> None:
        self.trial = trial

    def judge(self, case: Case, input_hash: str, tape: Tape, source: Source | None) -> Awaitable[Row]:
        return self.trial.judge(case, input_hash, tape, source)

    def host(self, transport: Transport) -> Transport:
        """The transport to use for a model that computes its answers rather than fetching them."""
        return transport

    async def __aenter__(self) -> None:
        pass

    async def __aexit__(self, *exception: object) -> None:
        pass
