"""The OAuth 2.0 device authorization grant (RFC 8628), for Microsoft accounts."""

import json
import time
from collections.abc import Callable
from typing import Any, NamedTuple
from urllib.parse import urlencode, urlsplit
lazy from http.client import HTTPException
lazy from urllib.error import HTTPError
lazy from urllib.request import ProxyHandler, build_opener

from spamlr.errors import SpamlrError
from spamlr.imap.client.errors import AuthenticationError, ImapConnectionError

DEFAULT_AUTHORITY = "https://login.microsoftonline.com/common"
REGISTRATION_INSTRUCTIONS = (
    "Microsoft accepts no passwords, so spamlr signs in as an app that you register:",
    "1. For a personal account, turn on IMAP at outlook.com: Settings, Mail, Forwarding and IMAP.",
    "2. A personal account also needs a directory, which a free Azure account has: sign up at "
    "https://azure.microsoft.com/free (it asks for a phone number and a card).",
    "3. At https://entra.microsoft.com open App registrations, then New registration.",
    "4. Name it spamlr, and let any organization's and personal accounts use it.",
    "5. Under Authentication, turn on Allow public client flows.",
    "6. Copy its Application (client) ID.",
)
POLL_INTERVAL_SECONDS = 5  # the default, and the increment after each `slow_down`
REQUEST_TIMEOUT_SECONDS = 30

_SCOPE = "https://outlook.office.com/IMAP.AccessAsUser.All offline_access"
_DEVICE_GRANT = "urn:ietf:params:oauth:grant-type:device_code"


class OAuthTokens(NamedTuple):
    """`access_token` is valid for about an hour, and `refresh_token` obtains the next one."""

    access_token: str
    refresh_token: str


def run_device_flow(authority: str, client_id: str, notify: Callable[[str], None]) -> OAuthTokens:
    """Pass the user code to `notify`, and poll until the user approves it in a browser."""
    grant = _check_response(_post_form(authority, "devicecode", client_id=client_id, scope=_SCOPE))
    notify(f"Open {grant['verification_uri']} and enter the code {grant['user_code']}")
    interval = int(grant.get("interval", POLL_INTERVAL_SECONDS))
    fields = {"grant_type": _DEVICE_GRANT, "device_code": grant["device_code"]}
    while True:  # the server returns an error when the code expires
        time.sleep(interval)
        response = _post_form(authority, "token", client_id=client_id, **fields)
        if response.get("error") == "slow_down":
            interval += POLL_INTERVAL_SECONDS
        elif response.get("error") != "authorization_pending":
            return OAuthTokens(_check_response(response)["access_token"], response["refresh_token"])


def refresh_tokens(authority: str, client_id: str, refresh_token: str) -> OAuthTokens:
    """Exchange `refresh_token` for new tokens."""
    fields = {"grant_type": "refresh_token", "refresh_token": refresh_token, "scope": _SCOPE}
    response = _check_response(_post_form(authority, "token", client_id=client_id, **fields))
    return OAuthTokens(response["access_token"], response.get("refresh_token", refresh_token))


def _check_response(response: dict[str, Any]) -> dict[str, Any]:
    if "error" in response:
        reason = str(response.get("error_description") or response["error"]).splitlines()[0][:300]
        if response["error"] in ("temporarily_unavailable", "server_error"):
            raise ImapConnectionError(f"the sign-in is unavailable ({reason}); try again later")
        raise AuthenticationError(
            f"the sign-in was refused ({reason}); run `spamlr imap add` again"
        )
    return response


def _post_form(authority: str, endpoint: str, **fields: str) -> dict[str, Any]:
    parts = urlsplit(authority)
    is_loopback = parts.hostname in ("127.0.0.1", "::1", "localhost")
    if parts.scheme != "https" and not (is_loopback and parts.scheme == "http"):
        raise SpamlrError(f"invalid authority {authority}: expected an https:// URL")
    url = f"{authority.rstrip('/')}/oauth2/v2.0/{endpoint}"
    opener = build_opener(ProxyHandler({} if is_loopback else None))
    try:
        try:
            response = opener.open(url, urlencode(fields).encode(), REQUEST_TIMEOUT_SECONDS)
        except HTTPError as error:
            if error.code not in (400, 401):  # only these have an OAuth error as their body
                error.close()
                raise
            response = error
        with response:
            return dict(json.load(response))
    except (OSError, ValueError, HTTPException) as error:
        raise ImapConnectionError(
            f"cannot reach {parts.hostname} ({error}); try again later"
        ) from error
