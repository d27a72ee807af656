"""The assertion that Promptfoo calls. It is the same checker that scores rehear's own runs."""

from pathlib import Path
from typing import Any, cast

from rehear import Issue, ListContract, ModelError
from rehear.toolkit import ChatWire, as_completion, dumps, read_file, wire_for


def grade(output: Any, context: dict[str, Any], checks_file: Path) -> dict[str, Any]:
    checks = read_file(checks_file, dict[str, Any], "file of checks")
    case_id = (context.get("vars") or {}).get("caseId")
    if case_id not in checks["expected"]:
        return _verdict([Issue("unknown-case", f"No fixture has the id {case_id!r}.")], {})
    text = output if isinstance(output, str) else dumps(output).decode()
    response = as_completion(text, (context.get("providerResponse") or {}).get("finishReason"))
    try:
        answer = cast(ChatWire, wire_for("capture:promptfoo")).reply(dumps(response)).answer_text()
    except ModelError as error:
        return _verdict([Issue(error.code, str(error))], {})
    mark = ListContract.restore(checks["scorer"]).mark(answer, checks["expected"][case_id])
    return _verdict(mark.issues, mark.metrics)


def _verdict(issues: list[Issue], metrics: dict[str, Any]) -> dict[str, Any]:
    return {
        "pass": not issues,
        "score": int(not issues),
        "reason": "; ".join(f"{issue.code}: {issue.detail}" for issue in issues) or "Every check passed.",
        "namedScores": {name: value for name, value in metrics.items() if isinstance(value, int)},
    }
