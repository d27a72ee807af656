"""Runs Promptfoo against a stand-in server. It is started inside a network namespace that has only loopback."""

import json
import subprocess
import sys
from pathlib import Path

from support.files import write_json
from support.server import Reply, Server, completion, message

import rehear
from rehear.music.quality.prepare import CONFIG, prepare
from rehear.music.quality.prompt import parts_of
from rehear.music.quality.runs import run_models
from rehear.music.quality.suite import PromptSuite


def main(promptfoo):
    builder = "prompt.py:build" if Path("prompt.py").exists() else None
    suite, script = PromptSuite(["fixtures.json"], builder), json.loads(Path("script.json").read_bytes())
    cases = {parts_of(prompt)[1]: name for name, prompt in suite.prompts.items()}

    def respond(request):
        content = request.body["messages"][-1]["content"]
        text, cut = script[cases[content if isinstance(content, str) else content[0]["text"]]]
        if text is None:
            return Reply({"error": {"type": "invalid_request_error", "message": "Refused."}}, 400)
        if request.path == "/v1/messages":
            thought = {"type": "thinking", "thinking": "Hmm.", "signature": "s"}
            return message(text, stop="max_tokens" if cut else "end_turn", blocks=[thought])
        return completion(text, finish="length" if cut else "stop", reasoning_content="Hmm.")

    with Server(respond) as server:
        options = json.loads(Path("models.json").read_bytes())
        models = [rehear.Model(name, f"{server.url}/v1", options=options[name]) for name in options]
        prepare(suite, Path("prepared"), models)
        flags = ["--output", "export.json", "--no-table", "--no-progress-bar", "--no-share"]
        status = subprocess.run([promptfoo, "eval", "--config", f"prepared/{CONFIG}", *flags]).returncode
        write_json("sent-by-promptfoo.json", {request.body["model"]: request.body for request in server.requests})
        server.requests.clear()
        run_models(suite, models, Path("own"))
        write_json("sent-by-rehear.json", {request.body["model"]: request.body for request in server.requests})
        return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
