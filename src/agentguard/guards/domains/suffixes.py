"""Public suffixes and site boundaries, from the list that publicsuffixlist ships. Never online."""

from __future__ import annotations

from functools import cache

from publicsuffixlist import PublicSuffixList

from agentguard.guards.domains.addresses import address_of
from agentguard.guards.domains.urls import canonical_host, url_type


def site_of(host: str) -> str:
    """The registrable domain: `docs.python.org` gives `python.org`.

    An address, a public suffix, and text that is no host are each a site of their own.
    """
    try:
        host = canonical_host(host)
    except ValueError:
        return host
    if address_of(host) or not (site := _suffixes().privatesuffix(_in_unicode(host))):
        return host
    return ".".join(host.split(".")[-site.count(".") - 1 :])


def is_public_suffix(name: str) -> bool:
    """Whether the names under this canonical one belong to strangers."""
    name = _in_unicode(name)
    return _suffixes().publicsuffix(name, accept_unknown=False) == name


def _in_unicode(name: str) -> str:
    return (url_type()(f"http://{name}/").unicode_host() or name) if "xn--" in name else name


@cache
def _suffixes() -> PublicSuffixList:
    # Encoding the whole list would treble the time to load it, so the one name is decoded.
    return PublicSuffixList(accept_encoded_idn=False)
