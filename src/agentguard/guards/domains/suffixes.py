"""Public suffixes and site boundaries, from the list that tldextract ships. Never online."""

from __future__ import annotations

import os
from functools import cache
from typing import TYPE_CHECKING

from agentguard.guards.domains.addresses import address_of
from agentguard.guards.domains.urls import canonical_host, url_type

if TYPE_CHECKING:
    from tldextract import TLDExtract


def site_of(host: str) -> str:
    """The registrable domain: `docs.python.org` gives `python.org`.

    An address, a public suffix, and text that is no host are each a site of their own.
    """
    try:
        host = canonical_host(host)
    except ValueError:
        return host
    if address_of(host):
        return host
    suffix_labels = _extractor()(host).suffix.count(".") + 1  # an unlisted ending counts as one
    return ".".join(host.split(".")[-suffix_labels - 1 :])


def is_public_suffix(name: str) -> bool:
    """Whether the names under this canonical one belong to strangers."""
    if not _may_be_suffix(name):
        return False
    # The second covers the parent of a wildcard rule, such as `ck` for `*.ck`.
    return any(_extractor()(each).suffix == each for each in (name, f"any-name.{name}"))


def _may_be_suffix(name: str) -> bool:
    """Rule out ordinary names without importing tldextract, which takes over 100 ms."""
    if (rules := _bundled_rules()) is None:
        return True
    if "xn--" in name:
        name = url_type()(f"http://{name}/").unicode_host() or name
    return name in rules or f"*.{name}" in rules or f"*.{name.partition('.')[2]}" in rules


@cache
def _bundled_rules() -> frozenset[str] | None:
    """The lines of tldextract's list, or None if it no longer lies where it used to."""
    from importlib.util import find_spec

    spec = find_spec("tldextract")
    if spec is None or spec.origin is None:
        return None
    path = os.path.join(os.path.dirname(spec.origin), ".tld_set_snapshot")
    try:
        with open(path, encoding="utf-8") as file:
            rules = frozenset(map(str.strip, file))
    except (OSError, ValueError):
        return None
    return rules if {"co.uk", "github.io"} <= rules else None


@cache
def _extractor() -> TLDExtract:
    from tldextract import TLDExtract

    return TLDExtract(suffix_list_urls=(), cache_dir=None, include_psl_private_domains=True)
