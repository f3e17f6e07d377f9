"""Who may talk to the app: only a page of its own origin that knows the token."""

import secrets
from dataclasses import dataclass

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, RedirectResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

HOST = "127.0.0.1"
#: Vue compiles its templates in the page, which needs the two "unsafe" sources. No other host can be reached.
_POLICY = "default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:; frame-ancestors 'none'; form-action 'none'"
_HEADERS = {"Content-Security-Policy": _POLICY, "Referrer-Policy": "no-referrer", "X-Content-Type-Options": "nosniff"}


@dataclass(frozen=True)
class Guard:
    """Stands before an `app` that is mounted at /TOKEN, where /?token=TOKEN leads.

    The token is in every path, and not in a cookie, since a browser sends cookies to every port of a host.
    """

    app: ASGIApp
    port: int
    token: str

    @property
    def address(self) -> str:
        """What the user opens."""
        return f"http://{HOST}:{self.port}/?token={self.token}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        answering = self.app if scope["type"] == "lifespan" else self._answering(HTTPConnection(scope))
        await answering(scope, receive, send_with_headers)

    def _answering(self, connection: HTTPConnection) -> ASGIApp:
        is_socket, path = connection.scope["type"] == "websocket", connection.scope["path"]
        # A site that has its own name point at this machine still sends that name as the host.
        host = connection.headers.get("host")
        if host not in (f"{HOST}:{self.port}", f"localhost:{self.port}"):
            reason = f"spinplan answers only to {HOST}:{self.port}."
        elif connection.headers.get("origin", f"http://{host}") != f"http://{host}":
            reason = "spinplan does not answer pages of another origin."
        elif self._is_token(path.removeprefix("/").partition("/")[0]):
            return self.app
        elif path == "/" and not is_socket and self._is_token(connection.query_params.get("token", "")):
            return RedirectResponse(f"/{self.token}/", status_code=303)
        else:
            reason = "Open the whole address that spinplan app printed, with its token."
        return WebSocketClose() if is_socket else PlainTextResponse(reason, status_code=403)

    def _is_token(self, text: str) -> bool:
        return secrets.compare_digest(text.encode(errors="replace"), self.token.encode())
