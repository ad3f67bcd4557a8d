"""The receiving server's sender authentication results (RFC 8601)."""

import re
from functools import lru_cache
from typing import NamedTuple

from spamlr.features.domains import get_registered_domain

_MAX_HEADER_LENGTH = 8000
_MAX_COMMENT_DEPTH = 3
_STRING_OR_INNERMOST_COMMENT = re.compile(r'"(?:[^"\\\n]|\\.)*+"|\((?:[^()\\\n]|\\.)*+\)')
# iCloud uses a different authserv-id for each method, distinguished by this prefix.
_METHOD_PREFIX = re.compile(r"^(?:bimi|arc|dmarc|dkim-verifier|spf)(?=\.)")
_METHOD_RESULT = re.compile(r"\s*(?P<method>spf|dkim|dmarc)(?:/\d+)?\s*=\s*(?P<result>[a-z]+)")
_PROPERTY = re.compile(r"\s((?:header|smtp)\.\w+) ?= ?(\S*)")
_IDENTITY_PROPERTIES = {  # in order of preference
    "dkim": ("header.d", "header.i"),
    "dmarc": ("header.from", "header.d"),
    "spf": ("smtp.mailfrom", "smtp.mail", "smtp.helo"),
}


class AuthenticationResult(NamedTuple):
    """The result of one method, such as ("dkim", "pass", "shop.example")."""

    method: str
    result: str
    domain: str | None
    """The registered domain that was checked, or None if the server does not report it."""

    def authenticates_domain(self, domain: str) -> bool:
        """Return whether this is a pass for `domain`, which is that of From if this is DMARC."""
        is_aligned = self.domain == domain or (self.domain is None and self.method == "dmarc")
        return is_aligned and self.result in ("pass", "bestguesspass")


@lru_cache(128)  # the length of a batch
def parse_authentication_results(header_values: str) -> tuple[AuthenticationResult, ...]:
    """Parse Authentication-Results `header_values`, one per line with the topmost first.

    Headers below the receiving server's are untrusted. Parsing therefore stops at the first one
    with another authserv-id, and ignores any method that a higher header has already reported.
    The exception is DKIM, for which a server may write one header for each signature.
    """
    header_values = header_values[:_MAX_HEADER_LENGTH].lower()
    for _ in range(_MAX_COMMENT_DEPTH):
        if "(" in header_values or '"' in header_values:
            header_values = _STRING_OR_INNERMOST_COMMENT.sub(_remove_syntax, header_values)
    results: list[AuthenticationResult] = []
    trusted_server_id = None
    for value in header_values.split("\n"):
        first_clause = value.partition(";")[0]
        first_word = "".join(first_clause.split()[:1])
        # Microsoft omits the authserv-id.
        server_id = "" if "=" in first_clause else _METHOD_PREFIX.sub("", first_word)
        if trusted_server_id is not None and (server_id != trusted_server_id or not server_id):
            break
        trusted_server_id = server_id
        final_methods = {r.method for r in results if r.method != "dkim" or r.result == "none"}
        for clause in value.split(";"):
            if (match := _METHOD_RESULT.match(clause)) and match["method"] not in final_methods:
                domain = _find_checked_domain(match["method"], clause)
                results.append(AuthenticationResult(match["method"], match["result"], domain))
    return tuple(results)


def _remove_syntax(match: re.Match[str]) -> str:
    """Replace a comment with a space, and a quoted string with its contents as a single atom."""
    return re.sub(r"[^\w@.+-]", "_", match[0][1:-1]) if match[0].startswith('"') else " "


def _find_checked_domain(method: str, clause: str) -> str | None:
    properties = dict(reversed(_PROPERTY.findall(clause)))
    values = [properties[name] for name in _IDENTITY_PROPERTIES[method] if name in properties]
    hosts = (value.strip("<>").rpartition("@")[2] for value in values)
    return get_registered_domain(next(filter(None, hosts), "")) if values else None
