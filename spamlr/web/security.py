"""Access control: only a browser on this machine that has the app's URL is served.

The access token is the first segment of every path. A cookie would not do, because a browser sends
it to every port of a host, and so to any other user's server on loopback.
"""

import hmac
import secrets
from collections.abc import Iterable
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from flask import Flask, Response, abort, request

SECURITY_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; "
    "img-src 'self'; connect-src 'self'; form-action 'self'; frame-ancestors 'none'; "
    "base-uri 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-DNS-Prefetch-Control": "off",
}
_FORBIDDEN_BODY = (
    b"Open the address that `spamlr web` printed. It is new each time that it starts.\n"
)


def require_token(app: WSGIApplication, token: str) -> WSGIApplication:
    """Return `app` under the path /`token`, for requests whose Host is this loopback server."""

    def check_request(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        hosts = [f"{name}:{environ['SERVER_PORT']}" for name in ("127.0.0.1", "localhost")]
        given_token, _, path = environ["PATH_INFO"].removeprefix("/").partition("/")
        if environ.get("HTTP_HOST") in hosts and _is_equal(given_token, token):
            routed = environ | {"SCRIPT_NAME": f"/{token}", "PATH_INFO": f"/{path}"}
            return app(routed, start_response)
        start_response("403 Forbidden", [("Content-Type", "text/plain"), *SECURITY_HEADERS.items()])
        return [_FORBIDDEN_BODY]

    return check_request


def protect_app(app: Flask) -> None:
    """Refuse requests that another site causes, and add SECURITY_HEADERS to every response."""
    csrf_token = app.jinja_env.globals["csrf_token"] = secrets.token_urlsafe()

    @app.before_request
    def check_origin() -> None:
        is_foreign = request.origin not in (None, f"http://{request.host}")
        is_write = request.method not in ("GET", "HEAD")
        is_foreign |= (
            is_write and request.headers.get("Sec-Fetch-Site", "same-origin") != "same-origin"
        )
        if is_foreign or (is_write and not _is_equal(request.form.get("csrf", ""), csrf_token)):
            abort(403, "That request did not come from this app. Reload the page, and try again.")

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(SECURITY_HEADERS)
        return response


def _is_equal(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), expected.encode())
