"""A host's registered domain, which is stable across messages, and that domain's category."""

import mmap
import os
import re
from functools import cache, lru_cache

lazy from publicsuffixlist import PSLFILE, PublicSuffixList

from spamlr.features.domain_index import DomainCategory, lookup_category

INDEX_PATH = os.path.join(os.path.dirname(__file__), "domains.bin")
ESTABLISHED = DomainCategory.RANKED, DomainCategory.POPULAR
# Only government bodies and schools can register under these.
_RESTRICTED_SUFFIX = re.compile(r"(?:gov|mil|edu)(?:\.\w\w)?|(?:ac|gob|gouv|nhs|sch)\.\w\w")


@lru_cache(1 << 12)
def get_registered_domain(host: str) -> str:
    """Return the domain of `host` by the Public Suffix List: shop.co.uk for a.shop.co.uk."""
    if re.fullmatch(r"[\d.]+", host):
        return "numeric"
    host = host.strip(".")
    if host.count(".") < 2:
        return host
    suffix_list = _load_suffix_list(host.rpartition(".")[2] if "xn--" not in host else None)
    return str(suffix_list.privatesuffix(host) or host)


def get_address_domain(address: str) -> str:
    """Return the registered domain of the email `address`, or "" if it is empty."""
    return get_registered_domain(address.partition("@")[2])


@lru_cache(1 << 12)
def get_host_category(host: str) -> DomainCategory:
    """Return the category of `host`, which is that of its registered domain unless it is shared."""
    index, domain = _open_index(), get_registered_domain(host)
    suffix = domain.partition(".")[2]
    if any(lookup_category(index, name) == DomainCategory.SHARED_HOST for name in (host, suffix)):
        return DomainCategory.SHARED_HOST
    category = lookup_category(index, domain)
    if category == DomainCategory.UNRANKED and _RESTRICTED_SUFFIX.fullmatch(suffix):
        return DomainCategory.RANKED
    return category


def is_webmail(domain: str) -> bool:
    """Return whether anyone can get an address at `domain`, which therefore identifies nobody."""
    return get_host_category(domain) == DomainCategory.WEBMAIL


@lru_cache(1 << 12)
def make_host_tokens(host: str) -> tuple[bytes, ...]:
    """Return the tokens for `host`, its registered domain and its public suffix."""
    domain = get_registered_domain(host)
    return host.encode(), domain.encode(), b"." + domain.partition(".")[2].encode()


@lru_cache(2048)
def _load_suffix_list(top_level_domain: str | None) -> PublicSuffixList:
    """Load the rules under `top_level_domain`. None loads all rules, which is slow."""
    if top_level_domain is None:
        return PublicSuffixList()
    line_suffix = f".{top_level_domain}\n".encode()
    chunks = _read_suffix_file().split(line_suffix)[:-1]
    line_prefixes = (chunk[chunk.rfind(b"\n") + 1 :] for chunk in chunks)
    rules = [prefix + line_suffix for prefix in line_prefixes if not prefix.startswith(b"//")]
    return PublicSuffixList(rules, accept_encoded_idn=False)


@cache
def _read_suffix_file() -> bytes:
    with open(PSLFILE, "rb") as file:
        return file.read().replace(b"\r", b"")


@cache
def _open_index() -> mmap.mmap:
    with open(INDEX_PATH, "rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
