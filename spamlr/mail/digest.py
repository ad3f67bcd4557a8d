"""Recognizing spamlr's own digest, which quotes spam and must be neither learned nor moved."""

DIGEST_HEADER = "X-Spamlr-Digest"
_MAX_HEADER_BYTES = 4096


def is_digest(data: bytes) -> bool:
    """Return whether `data` is a digest. An imitation gets a Received header on its delivery."""
    head = data[:_MAX_HEADER_BYTES]
    if DIGEST_HEADER.encode() not in head:
        return False
    headers, blank_line, _ = (b"\n" + head).replace(b"\r", b"").lower().partition(b"\n\n")
    has_marker = f"\n{DIGEST_HEADER}:".lower().encode() in headers
    return bool(blank_line) and has_marker and b"\nreceived:" not in headers
