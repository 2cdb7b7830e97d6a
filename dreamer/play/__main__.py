"""Play inside a trained agent's dream: dreamer-play [RUN]"""

import argparse
import contextlib
import secrets
import signal
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from dreamer.common.errors import UserError, exit_status

BOXING = Path(__file__).with_name("boxing")


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="dreamer-play", description="Play inside a trained agent's dream.")
    parser.add_argument("run", nargs="?", default=BOXING, help="a run folder; default: a trained Boxing agent")
    parser.add_argument("--best", action="store_true", help="use the best checkpoint by evaluation, not the newest")
    parser.add_argument("--seed", type=int, default=0, help="for the environment and the agent's sampling")
    parser.add_argument("--task", help="another task with the same spaces, such as module:function")
    parser.add_argument("--port", type=int, help="on 127.0.0.1; default: 8600, or any free one if that is taken")
    flags = parser.parse_args(argv)
    return exit_status(lambda: play(flags))


def play(flags: argparse.Namespace) -> None:
    # These imports take a while, so they happen where Ctrl-C is handled.
    from dreamer import load_agent

    if not 0 <= flags.seed < 2**30:
        raise UserError("--seed must be 0 or more, and below 2^30.")
    agent = load_agent(flags.run, best=flags.best)  # It starts TensorFlow, which the rest imports.
    from dreamer.play.server import listen, make_app, make_server
    from dreamer.play.session import Session

    with contextlib.ExitStack() as stack:
        # SIGTERM stops the server as Ctrl-C does. Without a handler here, pygame would install one that ignores it.
        stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, signal.default_int_handler))
        socket = stack.enter_context(listen(flags.port))
        # One thread does all the work. Requests then cannot overlap, and OpenGL stays on the thread that started it.
        worker = stack.enter_context(ThreadPoolExecutor(1))
        session = worker.submit(Session, agent, flags.seed, flags.task).result()
        stack.callback(lambda: worker.submit(session.close).result())
        token = secrets.token_urlsafe(24)
        server = make_server(socket, make_app(session, worker, token))
        print(f"Open http://127.0.0.1:{server.port}/?token={token} in a browser. Ctrl-C stops the server.", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    sys.exit(main())
