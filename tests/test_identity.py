"""Old answers never vouch for changed code, whichever command is asked to trust them."""

import json
import random
import shutil
import sys
from pathlib import Path

import pytest
from support.cases import write_cases
from support.files import edit, write
from support.needs import required
from support.server import Server
from support.tickets import ASK, by_last_word, tickets, write_recipe

import rehear

LIVE = {"client": by_last_word, "mode": "live"}
GIVEN = {"text": "about billing"}

READERS = {
    "at import": ("PROMPT = (pathlib.Path(__file__).parent / 'prompts' / 'which.txt').read_text('utf-8')", "PROMPT"),
    "in each case": ("", "pathlib.Path('prompts', 'wh' + 'ich.txt').read_text('utf-8')"),
    "once, when needed": (
        "import functools\nload = functools.cache(lambda: open('prom' + 'pts/which' + '.txt', 'rb').read().decode())",
        "load()",
    ),
    "by a helper": ("import wording", "wording.PROMPT"),
    "by pattern": ("PROMPT = ''.join(p.read_text('utf-8') for p in pathlib.Path('.').glob('pr*/*.txt'))", "PROMPT"),
}


@pytest.fixture(autouse=True)
def _forget_the_projects_modules():
    yield
    for name in ("wording", "desk", "plugin", "factory"):
        sys.modules.pop(name, None)


@pytest.mark.parametrize("reader", READERS)
def test_a_prompt_file_is_part_of_the_identity_with_no_declaration(reader):
    top, prompt = READERS[reader]
    write("prompts/which.txt", "Which team?")
    write("wording.py", "PROMPT = open('prompts/which.txt', 'rb').read().decode()")
    recipe, cases = write_recipe(ASK.format(prompt), top), tickets(10, 10)
    run = rehear.evaluate(recipe, cases, out="run", **LIVE)
    with pytest.raises(rehear.Stopped):
        rehear.evaluate(recipe, cases, out="stopped", max_requests=3, **LIVE)
    assert rehear.decide(recipe, GIVEN, policy=run.policy, client=by_last_word)["status"] == "ready"

    write("prompts/which.txt", "WRONG team?")
    sys.modules.pop("wording", None)

    for trusting in (
        lambda: rehear.decide(recipe, GIVEN, policy=run.policy, client=by_last_word),
        lambda: rehear.evaluate(recipe, cases, split="held-out", policy=run.policy, **LIVE),
        lambda: rehear.evaluate(recipe, cases, out="stopped", resume=True, **LIVE),
        lambda: rehear.replay("run"),
    ):
        with pytest.raises(rehear.RehearError, match=r"has changed.*prompts/which\.txt"):
            trusting()
    assert rehear.audit("run").archives[0].status == "stale"


def test_a_prompt_that_was_read_before_rehear_was_called_is_covered_too():
    write("prompts/which.txt", "Which team?")
    write_recipe(ASK.format("PROMPT"), READERS["at import"][0])
    sys.path.insert(0, str(Path.cwd()))
    from desk import desk

    run = rehear.evaluate(desk, tickets(4), **LIVE)
    write("prompts/which.txt", "WRONG team?")
    with pytest.raises(rehear.RehearError, match=r"has changed since desk\.py read it"):
        rehear.evaluate(desk, tickets(4), **LIVE)
    with pytest.raises(rehear.RehearError, match=r"prompts/which\.txt"):
        rehear.Decider("desk.py:desk", policy=run.policy, client=by_last_word)


def test_a_prompt_that_was_tuned_after_a_look_makes_the_cases_seen():
    recipe, cases = write_recipe(ASK.format(READERS["in each case"][1])), tickets(6, 6)
    seen = []
    for prompt in ("Which team?", "Which team?", "Which queue?"):
        write("prompts/which.txt", prompt)
        policy = rehear.evaluate(recipe, cases, **LIVE).policy
        seen.append(rehear.evaluate(recipe, cases, split="held-out", policy=policy, **LIVE).report.held_out.seen_cases)
    assert seen == [0, 0, 6]


def test_a_prompt_from_the_environment_is_noticed_by_replaying_a_few_cases(monkeypatch):
    recipe, cases = write_recipe(ASK.format("os.environ['PROMPT']")), tickets(10, 10)
    monkeypatch.setenv("PROMPT", "Which?")
    policy = rehear.evaluate(recipe, cases, **LIVE).policy
    with pytest.raises(rehear.Stopped):
        rehear.evaluate(recipe, cases, out="stopped", max_requests=3, **LIVE)
    monkeypatch.setenv("PROMPT", "WRONG?")
    for options in ({"split": "held-out", "policy": policy}, {"out": "stopped", "resume": True}):
        with pytest.raises(rehear.RehearError, match="now makes a request that it did not make"):
            rehear.evaluate(recipe, cases, **options, **LIVE)


def test_a_module_that_is_imported_by_name_is_covered():
    write("plugin.py", "LABEL = 'billing'")
    recipe = write_recipe("label = importlib.import_module('plug' + 'in').LABEL", "import importlib")
    policy = rehear.evaluate(recipe, tickets(4), **LIVE).policy
    write("plugin.py", "LABEL = 'shipping'")
    with pytest.raises(rehear.RehearError, match=r"plugin\.py"):
        rehear.Decider(recipe, policy=policy, client=by_last_word)


def test_what_is_not_the_codes_own_leaves_a_policy_standing():
    """Logs, keys, each case's own file, and whatever the script around the recipe names."""
    for number in range(4):
        write(f"scans/{number}.txt", "billing")
    write("secrets.toml", "api_key = 'one-0123456789abcdef'")
    write("notes.txt", "")
    write("calls.txt", "")
    top = """
        KEYS = open('secrets.toml', 'rb').read()
        def scan(name):
            with open('calls.txt', 'ab') as calls: calls.write(b'.')
            return open(os.path.join('sc' + 'ans', name + '.txt'), 'rb').read().decode()
        def main(): return open('notes.txt')
        TEAM = 'scans'
    """
    recipe = write_recipe("label = await ctx.call('scan', scan, text) or TEAM", top)
    cases = [item | {"input": {"text": str(number)}} for number, item in enumerate(tickets(4))]
    policy = rehear.evaluate(recipe, write_cases(cases), **LIVE).policy
    assert policy.selected_on.identity.files == {}
    shutil.rmtree("scans")
    write("scans/9.txt", "shipping")
    write("secrets.toml", "api_key = 'two-0123456789abcdef'")
    assert rehear.decide(recipe, {"text": "9"}, policy=policy, client=by_last_word)["label"] == "shipping"


def test_a_policy_holds_in_a_copy_of_the_project_from_any_folder(rehear_cli, tmp_path_factory):
    write("app/prompts/which.txt", "billing")
    write_recipe("label = PROMPT", READERS["at import"][0], file="app/desk.py")
    rehear.evaluate("app/desk.py:desk", tickets(4), out="run")
    elsewhere = tmp_path_factory.mktemp("deployed")
    shutil.copytree("app", elsewhere / "code")
    shutil.copy("run/policy.json", elsewhere)
    flags = ("--policy", "policy.json", "--input", json.dumps(GIVEN))
    assert '"ready"' in rehear_cli("run", "code/desk.py:desk", *flags, cwd=elsewhere).stdout


BEHIND = """
    import wording
    PROMPT = 'good'
    TABLE = {}
    TABLE['tone'] = 'kind'
    LIMIT = 0.9
    def polish(text): return text.split()[-1]
    def ask(text): return polish(text) if PROMPT and TABLE and RULES and wording.STYLE else None
    def unrelated(): return 1
    RULES = []
    def rule(function): RULES.append(function)
    @rule
    def strict(): return 'strict'
    wording.configure(width=80)
"""


@pytest.mark.parametrize(
    ("file", "old", "new", "is_behind"),
    [
        ("desk.py", "'good'", "'bad'", True),
        ("desk.py", "'kind'", "'curt'", True),
        ("desk.py", "split()[-1]", "split()[0]", True),
        ("desk.py", "'ask', ask", "'ask', polish", True),
        ("desk.py", "'strict'", "'lax'", True),
        ("desk.py", "width=80", "width=60", True),
        ("wording.py", "plain", "ornate", True),
        ("style.txt", "1", "2", True),
        ("desk.py", "LIMIT = 0.9", "LIMIT = 0.85", False),
        ("desk.py", "return 1", "return 2", False),
        ("desk.py", "confidence = LIMIT", "confidence = LIMIT + 0.01", False),
    ],
)
def test_a_recorded_call_stands_only_while_the_code_behind_it_does(file, old, new, is_behind):
    write("wording.py", "STYLE = 'plain' + open('style.txt', 'rb').read().decode()\nconfigure = dict")
    write("style.txt", "1")
    recipe = write_recipe("label = await ctx.call('ask', ask, text)\nconfidence = LIMIT", BEHIND)
    run = rehear.evaluate(recipe, tickets(4), **LIVE)
    edit(file, old, new)
    del sys.modules["wording"]

    assert rehear.evaluate(recipe, tickets(4), reuse=run, **LIVE).report.usage.reused_requests == (
        0 if is_behind else 4
    )
    if is_behind:
        with pytest.raises(rehear.RehearError, match=r"behind ctx\.call has changed"):
            rehear.replay(run, allow_changed_recipe=True)
    else:
        assert rehear.replay(run, allow_changed_recipe=True).report.correct == 4


def test_a_call_that_closes_over_the_recipes_variables_rests_on_the_whole_recipe():
    body = "tone = 'kind'\nlabel = await ctx.call('ask', lambda: tone)"
    run = rehear.evaluate(write_recipe(body), tickets(2), **LIVE)
    write_recipe(body.replace("kind", "curt"))
    with pytest.raises(rehear.RehearError, match=r"behind ctx\.call has changed"):
        rehear.replay(run, allow_changed_recipe=True)


FACTORY = """
import rehear
def make(table):
    @rehear.recipe(name='made')
    async def inner(ticket: dict, ctx: rehear.Context) -> dict:
        return {'label': table['label']}
    return inner
first, unused = None, None
billing = make({'label': 'billing'})
shipping = make({'label': 'shipping'})
"""


def test_a_factorys_recipe_replays_and_is_told_from_its_siblings(rehear_cli):
    write("factory.py", FACTORY)
    rehear_cli("evaluate", "factory.py:billing", "--cases", write_cases(tickets(5)), "--out", "run")
    assert rehear_cli.json("replay", "run")["report"]["correct"] == 3
    refused = rehear_cli("run", "factory.py:shipping", "--policy", "run", "--input", json.dumps(GIVEN), status=2)
    assert "what it was made from" in refused.stderr


LOOP = "import json, sys\nfor line in sys.stdin: print(json.dumps([{}(json.loads(line)['text']), 0.9]), flush=True)\n"
LAST_WORD = "def classify(text): return text.split()[-1]\n"
NODE = "require('readline').createInterface({input: process.stdin}).on('line', line => console.log(JSON.stringify([require('./lib/rules')(JSON.parse(line).text), 0.9])))"  # noqa: E501
APPLICATIONS = {
    "a module": ("cmd:{python} -m app", {"app.py": LAST_WORD + LOOP.format("classify")}, "app.py"),
    "a package": (
        "cmd:{python} -m app",
        {"app/__main__.py": "from app.rules import classify\n" + LOOP.format("classify"), "app/rules.py": LAST_WORD},
        "app/rules.py",
    ),
    "a script behind a shell": (
        "cmd:sh run.sh",
        {
            "run.sh": "exec {python} app.py",
            "app.py": "import rules\n" + LOOP.format("rules.classify"),
            "rules.py": LAST_WORD,
        },
        "rules.py",
    ),
    "a command's weights": (
        "cmd:{python} app.py",
        {"app.py": LOOP.format("(lambda text: text.split()[int(open('w.txt', 'rb').read()[1:3])])"), "w.txt": "[-1]"},
        "w.txt",
    ),
    "node": (
        "cmd:node app.js",
        {"app.js": NODE, "lib/rules.js": "module.exports = text => text.split(' ').at([-1][0])"},
        "lib/rules.js",
    ),
    "a module on a path of the script's own": (
        "cmd:{python} app.py",
        {
            "app.py": "import sys\nsys.path.insert(0, 'lib')\nimport rules\n" + LOOP.format("rules.classify"),
            "lib/rules.py": LAST_WORD,
        },
        "lib/rules.py",
    ),
    "a function's weights": (
        "app.py:classify",
        {
            "app.py": "W = int(open('w', 'rb').read()[1:3])\ndef classify(text): return text.split()[W], 0.9",
            "w": "[-1]",
        },
        "w",
    ),
}


@pytest.mark.parametrize("name", APPLICATIONS)
def test_a_black_box_is_all_of_its_files(rehear_cli, name):
    recipe, files, changing = APPLICATIONS[name]
    recipe = recipe.format(python=sys.executable)
    if name == "node":
        required(shutil.which("node"), "node")
    for file, text in files.items():
        write(file, text.replace("{python}", sys.executable))
    write("rehear.toml", "")
    write("evals/app/dataset.json", json.dumps({"recipe": recipe}))
    cases = write_cases(tickets(12), "evals/app/cases.jsonl")
    rehear_cli("baseline")
    run = rehear.evaluate(recipe, cases, out="run")
    assert rehear.evaluate(recipe, cases, reuse=run).report.usage.reused_requests == 12
    assert rehear.audit("run").archives[0].status == "current"
    rehear_cli("check", "--offline")

    edit(changing, "[-1]", "[ 0]")

    assert changing in rehear_cli("check", "--offline", status=1).stdout
    assert rehear.evaluate(recipe, cases, reuse=run).report.correct == 0
    assert rehear.audit("run").archives[0].status == "stale"
    assert [amendment.kind for amendment in rehear.replay("run").info.amendments] == ["application"]
    for trusting in (
        lambda: rehear.Decider(recipe, policy=run.policy),
        lambda: rehear.evaluate(recipe, cases, out="run", resume=True),
        lambda: rehear.replay("run", allow_changed_recipe=True),
    ):
        with pytest.raises(rehear.RehearError, match="has changed"):
            trusting()


def test_weights_that_a_native_library_reads_are_covered():
    write("models/small/weights.bin", "1")
    write("app.py", "import os\nSIZE = os.stat('models/small').st_mode\ndef classify(text): return 'billing', SIZE % 1")
    policy = rehear.evaluate("app.py:classify", tickets(2)).policy
    write("models/small/weights.bin", "2")
    with pytest.raises(rehear.RehearError, match=r"weights\.bin"):
        rehear.Decider("app.py:classify", policy=policy)


class TestBehindAUrl:
    @pytest.fixture
    def endpoint(self):
        def respond(request):
            return {"label": request.body["text"].split()[-1], "confidence": 0.9, "id": len(running.requests)}

        with Server(respond) as running:
            yield running

    def test_a_few_cases_are_asked_again_before_the_rest_are_reused(self, endpoint):
        run = rehear.evaluate(endpoint.url, tickets(40))
        assert rehear.evaluate(endpoint.url, tickets(40), reuse=run).report.usage.reused_requests == 40
        assert len(endpoint.requests) == 45
        endpoint.respond = lambda request: {"label": "billing", "confidence": 0.9}
        again = rehear.evaluate(endpoint.url, tickets(40), reuse=run).report
        assert (again.usage.reused_requests, again.correct) == (0, 20)

    def test_a_run_is_not_resumed_on_another_model(self, endpoint):
        with pytest.raises(rehear.Stopped):
            rehear.evaluate(endpoint.url, tickets(40), out="run", max_requests=20)
        endpoint.respond = lambda request: {"label": request.body["text"].split()[-1], "confidence": 0.7}
        with pytest.raises(rehear.RehearError, match=r"asked again, case 'case-\d+' was review at confidence 0\.7"):
            rehear.evaluate(endpoint.url, tickets(40), out="run", resume=True)

    def test_one_whose_confidence_wavers_by_itself_is_still_resumed(self, endpoint):
        chance = random.Random(0)
        endpoint.respond = lambda request: [request.body["text"].split()[-1], chance.uniform(0.7, 1)]
        with pytest.raises(rehear.Stopped):
            rehear.evaluate(endpoint.url, tickets(40), out="run", max_requests=20)
        assert rehear.evaluate(endpoint.url, tickets(40), out="run", resume=True).report.correct == 40

    def test_offline_it_is_not_checked(self, endpoint, rehear_cli):
        write("rehear.toml", "")
        write("evals/app/dataset.json", json.dumps({"recipe": endpoint.url}))
        write_cases(tickets(6), "evals/app/cases.jsonl")
        rehear_cli("baseline")
        printed = rehear_cli("check", "--offline", status=1).stdout
        assert "app: not checked" in printed
        assert "passed" not in printed
        assert "1 not checked" in rehear_cli("audit").stdout
        assert "app: passed" in rehear_cli("check").stdout

    def test_a_function_in_front_of_it_is_checked_only_for_its_own_code(self, endpoint, rehear_cli):
        write(
            "app.py",
            "import json, urllib.request\ndef classify(text):\n"
            f"    return json.load(urllib.request.urlopen({endpoint.url!r}, json.dumps({{'text': text}}).encode()))",
        )
        write("rehear.toml", "")
        write("evals/app/dataset.json", json.dumps({"recipe": "app.py:classify"}))
        write_cases(tickets(6), "evals/app/cases.jsonl")
        rehear_cli("baseline")
        printed = rehear_cli("check", "--offline").stdout
        assert "not checked" in printed
        assert "passed" not in printed

    def test_a_service_behind_a_call_is_asked_again_too(self, endpoint):
        post = f"json.load(urllib.request.urlopen({endpoint.url!r}, json.dumps({{'text': text}}).encode()))"
        top = f"import json, urllib.request\ndef post(text): return {post}"
        recipe = write_recipe("label = (await ctx.call('post', post, text))['label']", top)
        run = rehear.evaluate(recipe, tickets(40), **LIVE)
        assert rehear.evaluate(recipe, tickets(40), reuse=run, **LIVE).report.usage.reused_requests == 40
        assert len(endpoint.requests) == 45
        endpoint.respond = lambda request: {"label": "billing"}
        assert rehear.evaluate(recipe, tickets(40), reuse=run, **LIVE).report.correct == 20

    def test_a_second_look_is_never_fresh(self, endpoint):
        policy = rehear.evaluate(endpoint.url, tickets(6, 6)).policy
        looks = [rehear.evaluate(endpoint.url, tickets(6, 6), split="held-out", policy=policy) for _ in range(2)]
        assert [look.report.held_out.seen_cases for look in looks] == [0, 6]


def test_an_object_whose_state_has_changed_is_not_answered_from_its_past():
    class Classifier:
        label = "billing"

        def __call__(self, text):
            return self.label, 0.9

    classifier = Classifier()
    first = rehear.evaluate(classifier, tickets(9))
    classifier.label = "shipping"
    assert (first.report.correct, rehear.evaluate(classifier, tickets(9), reuse=first).report.correct) == (5, 4)


def test_a_policy_is_for_the_object_that_was_measured():
    class Classifier:
        def __init__(self, label):
            self.label, self.calls = label, 0

        def predict(self, text):
            self.calls += 1
            return self.label, 0.9

    policy = rehear.evaluate(Classifier("billing").predict, tickets(2)).policy
    assert rehear.decide(Classifier("billing").predict, GIVEN, policy=policy)["status"] == "ready"
    with pytest.raises(rehear.RehearError, match="what it was made from"):
        rehear.Decider(Classifier("shipping").predict, policy=policy)


@pytest.mark.parametrize("name", ["refund_policy.json", "key_phrases.txt", "token-weights.json"])
def test_a_file_that_only_the_settings_name_is_covered_whatever_it_is_called(name):
    write(f"models/{name}", "1")
    write("app.json", json.dumps({"weights": f"models/{name}"}))
    write(
        "app.py", "import json\nPATHS = json.load(open('app.json', 'rb'))\ndef classify(text): return len(PATHS), 0.9"
    )
    policy = rehear.evaluate("app.py:classify", tickets(2)).policy
    write(f"models/{name}", "2")
    with pytest.raises(rehear.RehearError, match=name):
        rehear.Decider("app.py:classify", policy=policy)
