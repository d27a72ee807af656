"""`sample` and `monitor` on a long log: python benchmarks/monitoring.py [DECISIONS] [FOLDER]

A real `Decider` logs one decision, which is then copied under other ids, times, labels and confidences: a month of two
workers' traffic, whose accuracy falls from 98% to 88% for the last fifth. With FOLDER, the log and its page are kept.
"""

import csv
import random
import resource
import shutil
import sys
import tempfile
import uuid
from contextlib import chdir
from itertools import islice
from pathlib import Path

from msgspec.structs import replace
from speed.measure import REHEAR, job

import rehear
from rehear.archive.decisions import DECISIONS, HEADER, RECORDS, DecisionLog, DecisionRecord
from rehear.archive.files import add_frame
from rehear.jsonio import dumps, loads

START, SECONDS, PARTS = 1_800_000_000, 30 * 86_400, 1_440
FALL = START + 0.8 * SECONDS
APPLICATION = "def classify(text):\n    return 'billing', 0.9\n"


def write_log(count):
    Path("app.py").write_text(APPLICATION, encoding="utf-8")
    rows = [{"team": "billing", "predicted": "billing", "score": 0.6}] * 200
    run = rehear.certify(rows, label="team", prediction="predicted", confidence="score", application="app.py:classify")
    rehear.decide("app.py:classify", {"text": "I was charged twice this month."}, policy=run.policy, log="one")
    model = DecisionLog("one")
    (first,), header, chance = model.fetch(), loads((model.parts[0].path / HEADER).read_bytes()), random.Random(0)
    record = dumps(DecisionRecord(first.checkpoint, first.row))

    def decision(time):
        confidence = round(chance.random() ** (0.2 if time < FALL else 0.35), 4)
        return replace(
            first.decision,
            id=str(uuid.UUID(int=chance.getrandbits(128))),
            time=round(time, 6),
            status="ready" if confidence >= 0.6 else "review",
            confidence=confidence,
            labels={"label": f"team-{chance.randrange(77)}"},
        )

    for number in range(PARTS):
        size, started = count // PARTS + (number < count % PARTS), START + number // 2 * 3_600
        (part := Path("log", f"{number:04}")).mkdir(parents=True)
        (part / HEADER).write_bytes(dumps(header | {"started": started}))
        decisions = (decision(started + 3_600 * position / size) for position in range(size))
        while frame := list(islice(decisions, 500)):
            for name in (RECORDS, DECISIONS):
                (part / name).touch()
            add_frame(part / RECORDS, [record.replace(first.decision.id.encode(), each.id.encode()) for each in frame])
            add_frame(part / DECISIONS, list(map(dumps, frame)))


def label(path):
    chance = random.Random(0)
    with path.open(encoding="utf-8-sig", newline="") as file:
        ids = [row["id"] for row in csv.DictReader(file)]
    verdicts = (chance.random() < (0.98 if position < 0.83 * len(ids) else 0.88) for position in range(len(ids)))
    path.write_text("id,correct\n" + "".join(map("{},{}\n".format, ids, verdicts)), encoding="utf-8")


def measure(*words):
    def cpu():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before, timing = cpu(), job(REHEAR, *words, statuses=(0, 1))()
    print(f"{words[0]}: {timing}, {cpu() - before:.1f} s of CPU")


def main(count, kept=None):
    with tempfile.TemporaryDirectory() as folder:
        with chdir(folder):
            write_log(count)
            measure("sample", "log", "--size", 2_000, "--out", "audit.csv")
            label(Path("audit.csv"))
            measure("monitor", "log", "--html", "monitor.html")
        if kept:
            shutil.copytree(folder, kept)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 10_000_000, *sys.argv[2:])
