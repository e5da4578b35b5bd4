"""The HTTP server of the labelling page. Requires the `label` extra."""

import json
import re
import secrets
import socket
from collections.abc import Awaitable, Callable
from importlib.resources import files
from typing import TYPE_CHECKING

import uvicorn
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.routing import Route

from sitecascade.core.errors import InputError

if TYPE_CHECKING:
    from sitecascade.labelling.session import Session

_LOOPBACK_ADDRESS = "127.0.0.1"
_LOOPBACK_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:[0-9]+)?")  # any port, for SSH forwarding
_MAX_BODY_BYTES = 2**20
_MEDIA_TYPES = {"html": "text/html", "js": "text/javascript", "css": "text/css", "svg": "image/svg+xml"}
_RESPONSE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class LabellingServer:
    """A listening socket on the loopback interface. `url` contains the token that every request must present."""

    def __init__(self, port: int = 0) -> None:
        try:
            self._socket = socket.create_server((_LOOPBACK_ADDRESS, port))
        except OSError as error:
            raise InputError(f"cannot listen on port {port}: {error.strerror}; choose another with --port") from None
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each response waits for a delayed ACK
        self._token = secrets.token_urlsafe(24)
        self._server: uvicorn.Server | None = None
        self.url = f"http://{_LOOPBACK_ADDRESS}:{self._socket.getsockname()[1]}/{self._token}/"

    def serve(self, session: Session) -> None:
        """Handle requests until `stop`, SIGINT or SIGTERM."""
        app = create_app(session, self._token)
        config = uvicorn.Config(app, log_config=None, access_log=False, proxy_headers=False, ws="none", lifespan="off")
        self._server = uvicorn.Server(config)
        self._server.run([self._socket])

    def stop(self) -> None:
        """Make `serve` return in another thread."""
        if self._server:
            self._server.should_exit = True

    def close(self) -> None:
        """Release the port."""
        self._socket.close()


def create_app(session: Session, token: str) -> Starlette:
    """Return the ASGI application. Every route is under `/token/`, so the page's relative URLs carry the token."""
    static_files = {file.name: file.read_bytes() for file in (files(__package__) / "static").iterdir()}

    async def authorise_request(request: Request, call_next: Callable[[Request], Awaitable[Response]]) -> Response:
        host = request.headers.get("host", "")
        presented_token = request.scope["path"].removeprefix("/").partition("/")[0]
        response: Response
        if not _LOOPBACK_HOST.fullmatch(host) or request.headers.get("origin", f"http://{host}") != f"http://{host}":
            response = PlainTextResponse("The Host or Origin header does not name this server.", 403)
        elif not secrets.compare_digest(presented_token.encode(errors="replace"), token.encode()):
            response = PlainTextResponse("Open the whole address that `sitecascade label` printed.", 403)
        else:
            response = await call_next(request)
        response.headers.update(_RESPONSE_HEADERS)
        return response

    def get_static_file(request: Request) -> Response:
        name = request.path_params.get("name", "index.html")
        if name not in static_files:
            return PlainTextResponse("Not Found", 404)
        return Response(static_files[name], media_type=_MEDIA_TYPES.get(name.rpartition(".")[2]))

    def get_frame(request: Request) -> Response:
        return Response(session.get_jpeg(_parse_integer(request.path_params["number"])), media_type="image/jpeg")

    def get_state(request: Request) -> Response:
        number = request.query_params.get("frame")
        return _create_json_response(session.get_state(None if number is None else _parse_integer(number)))

    async def post_action(request: Request) -> Response:
        body = b""
        async for chunk in request.stream():
            body += chunk
            if len(body) > _MAX_BODY_BYTES:
                return PlainTextResponse(f"The request is larger than {_MAX_BODY_BYTES} bytes.", 413)
        try:
            parameters = json.loads(body)
        except ValueError, RecursionError:
            parameters = None
        if not isinstance(parameters, dict):
            raise InputError("the request body must be a JSON object")
        state = await run_in_threadpool(session.apply_action, request.path_params["action"], parameters)
        return _create_json_response(state)

    def report_error(request: Request, error: Exception) -> Response:
        prefix = "Not saved: " if request.method == "POST" else ""
        message = f"{prefix}{error}".encode(errors="replace")
        return PlainTextResponse(message, 400 if isinstance(error, InputError) else 500)

    routes = [
        Route(f"/{token}", lambda request: RedirectResponse(f"/{token}/")),
        Route(f"/{token}/", get_static_file),
        Route(f"/{token}/static/{{name}}", get_static_file),
        Route(f"/{token}/frames/{{number}}", get_frame),
        Route(f"/{token}/api/state", get_state),
        Route(f"/{token}/api/{{action}}", post_action, methods=["POST"]),
    ]
    return Starlette(
        routes=routes,
        middleware=[Middleware(BaseHTTPMiddleware, dispatch=authorise_request)],
        exception_handlers={InputError: report_error, OSError: report_error},
    )


def _parse_integer(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,12}", text):
        raise InputError("the frame number must be a positive integer")
    return int(text)


def _create_json_response(document: object) -> Response:
    return Response(json.dumps(document), media_type="application/json")  # ASCII, so any file name can be encoded
