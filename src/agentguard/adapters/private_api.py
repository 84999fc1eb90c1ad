"""For the few private names of a framework that an adapter cannot do without."""

from __future__ import annotations

from dataclasses import dataclass
from importlib import import_module, metadata
from typing import Any

from agentguard.core.errors import PolicyError
from agentguard.core.text import quoted


@dataclass(frozen=True)
class PrivateApi:
    """One package's private names. Look each up in `guard`, so that a change fails at set-up.

    To replace a name that the package no longer has would succeed, and guard nothing.
    """

    package: str
    """As pip knows it."""
    tested: str
    """The versions that the adapter is tested with, as pip takes them: `>=1.2,<1.3`."""

    def require(self, owner: object, *names: str) -> None:
        """Raise `PolicyError` unless the object has each of these attributes."""
        for name in names:
            if not hasattr(owner, name):
                raise self.missing(name)

    def load(self, module: str, name: str) -> Any:
        """A name from a module, in place of an import that would fail with no explanation."""
        try:
            return getattr(import_module(module), name)
        except (ImportError, AttributeError):
            raise self.missing(f"{module}.{name}") from None

    def missing(self, name: str) -> PolicyError:
        return PolicyError(
            f"{self.package} {metadata.version(self.package)} cannot be guarded: it has no "
            f"{quoted(name)}. Upgrade agentguard, or install a version that it is tested with: "
            f'pip install "{self.package}{self.tested}"'
        )
