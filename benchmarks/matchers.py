"""What each rule adds to a run's CPU time: `python benchmarks/matchers.py [CASES]`.

The application costs nothing and gives the same verdicts under every rule, so the share is as large as it can be.
"""

import random
import statistics
import sys
import time

import rehear

TAGS = [f"tag {number}" for number in range(48)]
VALUES = {
    "set": lambda dice: sorted(dice.sample(TAGS, 3)),
    "set+text": lambda dice: sorted(dice.sample(TAGS, 3)),
    "text": lambda dice: f"{dice.randrange(10**6)} High Street",
    "any": lambda dice: dice.choice(TAGS),
    "near:0.01": lambda dice: dice.randrange(10**6) / 10,
}


def application(answer, number):
    return {"value": answer, "confidence": 0.5 + number % 50 / 100}


def cpu_seconds(cases, rule):
    start = time.process_time()
    rehear.evaluate(application, cases, match={"value": rule}, mode="fixture", max_cases=10**6, max_requests=10**6)
    return time.process_time() - start


def main(size=2_000, rounds=15):
    for rule, draw in VALUES.items():
        dice, cases = random.Random(0), []
        for number in range(size):
            label = draw(dice)
            given = {"answer": label if dice.random() < 0.8 else draw(dice), "number": number}
            cases.append({"id": str(number), "input": given, "expected": {"value": label}})
        times = [(cpu_seconds(cases, "exact"), cpu_seconds(cases, rule)) for _ in range(rounds)]
        added = statistics.median(matched / exact - 1 for exact, matched in times)
        print(f"{rule:10} {added:+.1%} on {statistics.median(exact for exact, _ in times):.2f} s", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
