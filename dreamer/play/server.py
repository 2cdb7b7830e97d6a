"""The web server. It listens on 127.0.0.1 alone, and answers only those who have its token.

The page asks for each step, so nothing runs while no page is open. Each change gives the session a new revision, and
a step that names an older one is refused. So a second tab cannot act on steps that it has not seen.
"""

import functools
import secrets
import socket
from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any

import flask
import orjson
from werkzeug import serving

from dreamer.common.errors import UserError
from dreamer.play.controls import read_action
from dreamer.play.privacy import RefusedError, for_page
from dreamer.play.session import Session
from dreamer.play.views import Views

HOST, PORT = "127.0.0.1", 8600
WRONG_TOKEN = "Open the whole address that dreamer-play printed, with its token. Each start prints a new one."
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class StaleError(RefusedError):
    """The page has missed a change."""


class Api:
    """Each method takes a request's JSON object and gives its answer."""

    def __init__(self, session: Session) -> None:
        self._session, self._views = session, Views(session)

    def state(self, request: dict[str, Any]) -> dict[str, Any]:
        return self._views.everything()

    def look(self, request: dict[str, Any]) -> dict[str, Any]:
        moment = self._session.moment(_whole(request, "branch"), _whole(request, "step"), bool(request.get("awake")))
        return {"point": self._views.point(moment), "detail": self._views.detail(moment)}

    def step(self, request: dict[str, Any]) -> dict[str, Any]:
        session, player = self._session, request.get("player")
        if request.get("revision") != session.revision:
            raise StaleError("Another tab has moved on, so this one has caught up and paused.")
        if player not in ("agent", "dreamer"):
            player = read_action(session.spaces.action, request.get("action"))
        branch, step = _whole(request, "branch"), _whole(request, "step")
        session.step(branch, step, player, bool(request.get("awake")), _whole(request, "longestDream"))
        place = {"branch": session.current, "step": step + 1}
        return {"revision": session.revision, **place, **self.look(place)}

    def restart(self, request: dict[str, Any]) -> dict[str, Any]:
        self._session.restart()
        return {}


def make_app(session: Session, worker: Executor, token: str) -> flask.Flask:
    app, api = flask.Flask(__name__), Api(session)
    app.config.update(MAX_CONTENT_LENGTH=100_000)

    @app.before_request
    def require_token() -> flask.Response | None:
        """It stays in the address, because a browser would send a cookie to every other port of this machine too."""
        given = flask.request.args.get("token", "")
        if flask.request.endpoint == "static" or secrets.compare_digest(given.encode(), token.encode()):
            return None
        return flask.Response(WRONG_TOKEN, 403, mimetype="text/plain")

    @app.after_request
    def add_headers(response: flask.Response) -> flask.Response:
        response.headers.update(HEADERS)
        return response

    def answer(method: Callable[[dict[str, Any]], Any]) -> flask.Response:
        request = flask.request.get_json()
        try:
            if not isinstance(request, dict):
                raise RefusedError("The request must be a JSON object.")
            body, status = worker.submit(method, request).result(), 200
        except UserError as error:
            body, status = {"error": for_page(error)}, 409 if isinstance(error, StaleError) else 400
        text = orjson.dumps(body, lambda array: array.tolist(), orjson.OPT_SERIALIZE_NUMPY)
        return flask.Response(text, status, mimetype="application/json")

    app.add_url_rule("/", "page", lambda: app.send_static_file("index.html"))
    for method in (api.state, api.look, api.step, api.restart):
        app.add_url_rule(
            f"/api/{method.__name__}", method.__name__, functools.partial(answer, method), methods=["POST"]
        )
    return app


def listen(port: int | None) -> socket.socket:
    try:
        return socket.create_server((HOST, PORT if port is None else port))
    except (OSError, OverflowError) as error:
        if port is None:
            return listen(0)
        raise UserError(f"Cannot serve on port {port}: {error}. Choose another --port.") from None


def make_server(listening: socket.socket, app: flask.Flask) -> serving.BaseWSGIServer:
    port = listening.getsockname()[1]
    return serving.make_server(HOST, port, app, threaded=True, request_handler=_QuietHandler, fd=listening.fileno())


class _QuietHandler(serving.WSGIRequestHandler):
    def log_request(self, *_: Any, **__: Any) -> None:
        """A line for each frame would bury any warning."""


def _whole(request: dict[str, Any], key: str) -> int:
    if type(number := request.get(key, 0)) is not int:
        raise RefusedError(f"{key} must be a whole number.")
    return number
