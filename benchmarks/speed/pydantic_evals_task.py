"""The routing work in pydantic-evals: `live` asks the model and saves its outputs, `rescore` scores them again."""

import json
import sys
from pathlib import Path

from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import EqualsExpected

rows = map(json.loads, Path("pydantic.jsonl").read_bytes().splitlines())
cases = [Case(name=name, inputs=text, expected_output=label) for name, text, label in rows]
saved = Path("pydantic-outputs.json")

if sys.argv[1] == "live":
    from openai import AsyncOpenAI

    client = AsyncOpenAI()

    async def task(text):
        reply = await client.chat.completions.create(model="chat", messages=[{"role": "user", "content": text}])
        return reply.choices[0].message.content
else:
    outputs = json.loads(saved.read_bytes())

    async def task(text):
        return outputs[text]


dataset = Dataset(name="routing", cases=cases, evaluators=[EqualsExpected()])
report = dataset.evaluate_sync(task, max_concurrency=32, progress=False)
assert not report.failures
if sys.argv[1] == "live":
    saved.write_text(json.dumps({case.inputs: case.output for case in report.cases}), encoding="utf-8")
