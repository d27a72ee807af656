"""Looking into web pages, with a browser and without one."""

import base64
import gzip
import json
import re
import shutil
import threading
import uuid
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import expect

from rehear.jsonio import dumps
from rehear.review import Review, ReviewServer
from rehear.review.browsing import Filter, Wish
from rehear.review.page import Change, Visit
from support.cases import case
from support.needs import required

MARKUP = '</script><!--<script>window.ran=1</script><img src=x onerror="window.ran=1">{{7*7}}&amp;'
BIG = 2**64 + 1
PHONE = {"width": 360, "height": 640}
HELD_MS = 80
"""How long a person holds a click. An instant one hides a redraw between the press and the release."""


def launched(playwright, name):
    """Headless, and with nothing sent in the background. Debian's own Firefox is driven over WebDriver BiDi."""
    program = required(shutil.which(name), name)
    if name == "chromium":
        quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
        return playwright.chromium.launch(executable_path=program, args=quiet)
    off = [
        "app.normandy.enabled",
        "app.update.enabled",
        "browser.region.update.enabled",
        "browser.safebrowsing.malware.enabled",
        "browser.safebrowsing.phishing.enabled",
        "datareporting.healthreport.uploadEnabled",
        "datareporting.policy.dataSubmissionEnabled",
        "extensions.update.enabled",
        "media.gmp-manager.updateEnabled",
        "network.captive-portal-service.enabled",
        "network.connectivity-service.enabled",
        "toolkit.telemetry.enabled",
    ]
    preferences = dict.fromkeys(off, False) | {"network.dns.disabled": True}
    return playwright.firefox.launch(channel="moz-firefox", executable_path=program, firefox_user_prefs=preferences)


def click(page, selector, times=1):
    """As a person does: with `times=2`, a double click, which a driven Firefox reports as two single ones."""
    page.locator(selector).click(delay=HELD_MS, click_count=times)


def marked_up_cases():
    """Markup in everything that a case or a model can write."""
    routes = {"billing": MARKUP, MARKUP: "Other"}
    fields = {"rationale": MARKUP, "metadata": {MARKUP: MARKUP, "order": BIG}, "expected": MARKUP}
    provenance = {"method": "unspecified", "source": MARKUP}
    return [
        case(n, id=f"{MARKUP}{n}", provenance=provenance, **fields)
        | {"input": {"request": f"billing 0.9 {MARKUP}\x1b[2J\u202e\ud800 {n}", "routes": routes, "order": BIG + n}}
        for n in range(2)
    ]


def case_data(html):
    found = re.search(r'<script id="case-data" type="application/json">(.*?)</script>', html)
    return found and json.loads(found[1])


def unpacked_evidence(html):
    bundles = case_data(html)["bundles"]
    return [dict(parts) for _, packed in bundles for parts in json.loads(gzip.decompress(base64.b64decode(packed)))]


def headline(html):
    """The tone, the heading and the whole text of the first screen's verdict."""
    found = re.search(r'<div class="verdict (\w+)">\s*<h1>(.*?)</h1>(.*?)</div>', html, re.DOTALL)
    return found[1], found[2], found[3]


@contextmanager
def visiting(browser, url, **options):
    """A page that must raise no error, break no rule of its policy and ask for nothing outside its own address."""
    page, faults = browser.new_context(**options).new_page(), []
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("console", lambda said: "Failed to load" in said.text or faults.append(said.text))
    page.on("request", lambda request: request.url.startswith(url) or faults.append(request.url))
    page.goto(url)
    yield page
    assert page.evaluate("window.ran") is None
    assert faults == []
    page.context.close()


def opening(browser, html, **options):
    path = Path("page.html").absolute()
    path.write_text(html, encoding="utf-8")
    return visiting(browser, path.as_uri(), **options)


def back(page):
    """The browser's Back. In Firefox, `page.go_back()` waits for a load that a move within one page never brings."""
    page.evaluate("history.back()")


def at_case(page, case_id=None):
    """Wait until a review page has saved everything, and its case has been on screen for long enough to be judged."""
    page.wait_for_selector("#review[data-ready=true][aria-busy=false]")
    if case_id is not None:
        expect(page.locator("#about")).to_have_text(re.compile(f"^{re.escape(case_id)}( ·|$)"))
        page.wait_for_selector("#review[data-ready=true][aria-busy=false]")


def fits_its_window(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def visited(review_page, *changes, **wish):
    """What a `ReviewPage` answers. A change is a case, a field and its value."""
    sent = [Change(str(uuid.uuid4()), *change) for change in changes]
    wanted = Filter(**wish.pop("filter", {}))
    return json.loads(dumps(review_page.visit(Visit(sent, Wish(**wish), wanted))))


@contextmanager
def serving(run, reviewer="first", **options):
    with Review(run, reviewer, **options) as review, ReviewServer(review) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()
