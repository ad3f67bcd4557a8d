"""An account's server and user name, from its URL or from its address and providers.toml."""

import tomllib
from functools import cache
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote, urlsplit

_DEFAULT_PORTS = {"imaps": 993, "imap": 143}


class MailProvider(NamedTuple):
    """An entry of providers.toml."""

    name: str
    host: str
    domains: str
    url: str = "imaps://{user}@{host}"
    password_help: str = ""
    local_part: bool = False
    oauth_only: bool = False


@cache
def load_providers() -> list[MailProvider]:
    """Return the entries of providers.toml."""
    entries = tomllib.loads(Path(__file__).with_name("providers.toml").read_text("utf-8"))
    return [MailProvider(name, **entry) for name, entry in entries.items()]


class AccountAddress(NamedTuple):
    """The server to connect to, and the user name to log in with."""

    scheme: str
    user: str
    host: str
    port: int

    @classmethod
    def from_text(cls, text: str) -> AccountAddress:
        """Parse imap[s]://user@host[:port], or an email address at a known provider."""
        text = text.strip()
        try:
            parts = urlsplit(text if "://" in text else _get_provider_url(text.lower()))
            port = parts.port or _DEFAULT_PORTS[parts.scheme]
            if parts.scheme not in _DEFAULT_PORTS or not (parts.username and parts.hostname):
                raise ValueError
        except ValueError, KeyError:
            # `text` may contain a password, so the message omits it.
            raise ValueError(
                "invalid account: expected an email address or imaps://user@host[:port]"
            ) from None
        except LookupError as error:
            raise ValueError(str(error)) from None
        if parts.password is not None:
            raise ValueError("other users can read a password in a URL; use --password-command")
        return cls(parts.scheme, unquote(parts.username), parts.hostname, port)

    @property
    def url(self) -> str:
        """The canonical URL, which `from_text` accepts."""
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.scheme}://{quote(self.user, '@')}@{host}:{self.port}"

    @property
    def provider(self) -> MailProvider | None:
        """The provider with this `host` and `port`, regardless of the domain in `user`."""
        for provider in load_providers():
            server = AccountAddress.from_text(provider.url.format(user="u", host=provider.host))
            if (server.host, server.port) == (self.host, self.port):
                return provider
        return None


def _get_provider_url(address: str) -> str:
    """Return the URL for `address`. The host is never guessed, since it receives the password."""
    local_part, _, domain = address.rpartition("@")
    if not local_part or ":" in address:
        raise ValueError
    for provider in load_providers():
        if domain in provider.domains.split():
            user = quote(local_part if provider.local_part else address, "@")
            return provider.url.format(user=user, host=provider.host)
    raise LookupError(
        f"no IMAP server is known for {domain}; look it up in your mail client, and "
        f"specify the account as imaps://{address}@SERVER (Google Workspace's is imap.gmail.com, "
        "and Microsoft 365's outlook.office365.com)"
    )
