"""The size of a large run's page and the time that Chromium takes to open it: python benchmarks/pages.py [CASES]"""

import random
import shutil
import statistics
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

import rehear
from rehear.catalog.demo import demo_cases

PAINTED = "new Promise((done) => requestAnimationFrame(() => setTimeout(() => done(performance.now()))))"
SEARCHED = """async () => {
  const start = performance.now();
  view.change({ q: "refund" });
  while (byId("found").textContent.startsWith("Searching")) await new Promise((done) => setTimeout(done));
  return performance.now() - start;
}"""


def cases(count):
    """Four of the demo's tickets joined make each request."""
    tickets, chance = list(demo_cases()), random.Random(0)
    for number in range(count):
        first, *others = chance.sample(tickets, 4)
        request = " ".join(ticket.input["request"] for ticket in (first, *others))
        yield rehear.Case(
            id=f"case-{number}", input=first.input | {"request": request}, expected=first.expected, rationale="Joined."
        )


def guess(request):
    routes = list(request["questions"]["route"]["criteria"])
    chance = random.Random(request["state"]["request"])
    choice, confidence = chance.choice(routes), round(chance.random(), 6)
    probabilities = {route: (1 - confidence) / len(routes) + confidence * (route == choice) for route in routes}
    answer = {"type": "choice", "choice": choice, "confidence": confidence, "probabilities": probabilities}
    return {"model": "guess", "answers": {"route": answer}}


def measure(browser, file, render):
    start = time.process_time()
    file.write_text(render(), encoding="utf-8")
    written = time.process_time() - start
    openings, searches = [], []
    for _ in range(5):
        page = browser.new_page()
        page.goto(file.as_uri())
        openings.append(page.evaluate(PAINTED) / 1000)
        listed = page.inner_text("#found").split()[0]
        searches.append(page.evaluate(SEARCHED) / 1000)
        page.close()
    size, opened = file.stat().st_size / 1e6, statistics.median(openings)
    print(
        f"{file.stem}: {size:.1f} MB, {listed} cases listed, written in {written:.1f} s of CPU, opens in {opened:.2f} s"
    )
    print(f"  the first search takes {statistics.median(searches):.2f} s")


def main(count):
    run = rehear.evaluate("route", cases(count), client=guess, max_cases=count, max_requests=count)
    other = rehear.replay(run, min_confidence=0.3)
    comparison = rehear.compare(run, other)
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
        )
        measure(browser, Path(folder, "report.html"), lambda: rehear.report_html(run))
        measure(browser, Path(folder, "comparison.html"), lambda: rehear.comparison_html(comparison, (run, other)))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100_000)
