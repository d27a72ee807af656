"""Serve the support desk on this machine, with the very strategy that was evaluated."""

import argparse
import asyncio
import contextlib
import sys
from pathlib import Path

import msgspec
import strategies
from conversation import DESK, Conversation, Reply, Turn, read_desk
from learning import Learner
from web import Server

import rehear


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=3000, help="0 takes any free one (default: %(default)s)")
    parser.add_argument("--strategy", choices=["primary", "cascade"], default="primary")
    parser.add_argument("--model", default="", help="as for rehear evaluate (default: the policy's, or else fitted)")
    parser.add_argument("--base-url", help="where that model is served, if not by its vendor")
    parser.add_argument("--api-key-env", help="the variable that holds the key for --base-url")
    parser.add_argument("--policy", type=Path, help="the strategy's frozen policy.json, from a comparison")
    parser.add_argument("--desk", type=Path, default=DESK, help="queues and questions, with train.csv beside it")
    return parser.parse_args()


async def serve(options: argparse.Namespace) -> None:
    desk = read_desk(options.desk)
    msgspec.convert({"request": "Are these routes valid?", "routes": desk.routes}, strategies.Request)
    model = rehear.Model(options.model, options.base_url, options.api_key_env)
    frozen = rehear.Policy.read(options.policy).selected_on if options.policy else None
    if frozen and (frozen.shared_inputs or {}).get("routes", desk.routes) != desk.routes:
        raise rehear.RehearError("The desk's routes are not those on which the policy was measured.")
    if frozen and not options.model:
        model = msgspec.structs.replace(frozen.model_settings, base_url=model.base_url, api_key_env=model.api_key_env)
    judge, min_confidence = model, None
    if model.vendor in ("", "local"):
        learner = Learner(desk, options.desk.parent)
        model = model if model.name else msgspec.structs.replace(model, name=learner.routing_model())
        judge = rehear.Model(learner.clarifying_model()) if desk.requirements else model
        min_confidence = 0  # A needless question costs little, and routing has a threshold of its own.
    loop = asyncio.get_running_loop()
    async with (
        rehear.Decider(getattr(strategies, options.strategy), model=model, policy=options.policy) as route,
        rehear.Decider("clarify", model=judge, min_confidence=min_confidence) as clarify,
    ):
        conversation = Conversation(desk, clarify, route)

        def reply(turn: Turn) -> Reply:
            return asyncio.run_coroutine_threadsafe(conversation.reply(turn), loop).result()

        with Server(options.port, reply) as server:
            print(f"Open http://127.0.0.1:{server.server_port}/ and press Ctrl-C here to stop.", flush=True)
            try:
                await asyncio.to_thread(server.serve_forever)
            finally:
                server.shutdown()


if __name__ == "__main__":
    try:
        with contextlib.suppress(KeyboardInterrupt):
            asyncio.run(serve(arguments()))
    except (rehear.RehearError, msgspec.DecodeError, OSError, OverflowError) as error:
        print(f"Cannot start: {error}", file=sys.stderr)
        sys.exit(2)
