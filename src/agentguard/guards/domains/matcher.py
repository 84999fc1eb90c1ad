"""The guard that decides which hosts may be reached."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Literal, NamedTuple

from agentguard.core.actions import Action, Fetch, Submit
from agentguard.core.calls import Context
from agentguard.core.decision import NO_OBJECTION, Decision, Finding, Verdict, refusal, settle
from agentguard.core.errors import Blocked, PolicyError
from agentguard.core.text import quoted, suggestion
from agentguard.guards.domains.addresses import address_of, address_reach, reach_of
from agentguard.guards.domains.hostlist import HostList
from agentguard.guards.domains.urls import BadUrl, canonical_host, parse

_LIST_IT = "Only the operator can allow it, by listing it under `network.allow`."


class Located(NamedTuple):
    """A URL read once: its normal form, canonical host and port, and any objection.

    When it cannot be read, `url` is as it was given and there is no host or port.
    """

    url: str
    host: str | None
    finding: Finding | None
    port: int | None = None


class DomainMatcher:
    """A guard that judges http and https URLs by their host.

    An entry in either list covers a host and its subdomains. Private addresses are denied unless
    `allow` lists them.

    Limits: it looks up no names and sees no redirects. Whoever connects must check each redirect,
    and pass each resolved address to `check_address`.

    Args:
        allow: The hosts, addresses and address ranges that may be reached.
        deny: Those that may not be. This list wins over `allow`.
        unknown: The verdict for a public host that is on neither list.
        loopback: Whether this machine may be reached without being listed.

    Raises:
        PolicyError: An entry is ambiguous, or a setting has a value that cannot be used.
    """

    def __init__(
        self,
        *,
        allow: Iterable[str] = (),
        deny: Iterable[str] = (),
        unknown: Verdict | Literal["allow", "ask", "deny"] = "deny",
        loopback: bool = True,
    ) -> None:
        try:
            self._unknown = Verdict(str(unknown).strip().lower())
        except ValueError:
            hint = suggestion(str(unknown), Verdict)
            raise PolicyError(f"unknown cannot be {quoted(str(unknown))}. {hint}") from None
        if not isinstance(loopback, bool):
            raise PolicyError(f"loopback must be True or False, not {quoted(repr(loopback))}.")
        self._loopback = loopback
        self._allow = HostList(allow, allowing=True)
        self._deny = HostList(deny, allowing=False)

    def check(self, url: str) -> Decision:
        """Decide whether a URL may be requested. If so, send the request to `normalize(url)`.

        Args:
            url: An absolute URL.

        Returns:
            The decision. A URL that cannot be read is denied.
        """
        finding = self.locate(url).finding
        return settle([finding]) if finding else NO_OBJECTION

    def normalize(self, url: str) -> str:
        """Rewrite a URL in a form that all clients read in the same way.

        This does not say that its host is allowed.

        Args:
            url: An absolute URL.

        Returns:
            The URL in its normal form.

        Raises:
            Blocked: The URL is malformed, or is not http or https.
        """
        located = self.locate(url)
        if located.host is None:
            raise Blocked(settle([located.finding]))
        return located.url

    def locate(self, url: str) -> Located:
        """Do the work of `normalize` and `check` together.

        Args:
            url: An absolute URL.

        Returns:
            A named tuple of the normal `url`, its `host` and `port`, and the `finding` against it,
            if any. For a URL that cannot be read, `url` is as given and `host` is None.
        """
        if not isinstance(url, str):
            reason = f"A URL must be text, not {type(url).__name__}."
            return Located("", None, Finding(Verdict.DENY, reason, "url.malformed"))
        try:
            normal, host, port = parse(url)
        except BadUrl as error:
            reason = f"The URL {quoted(_without_password(url))} is refused: {error}."
            return Located(url, None, Finding(Verdict.DENY, reason, error.rule))
        return Located(normal, host, self._judge_host(host, port), port)

    def entry_for(self, host: str, port: int | None) -> str | None:
        """Find the entry of the allow list that covers a host.

        Args:
            host: The host, in the form that `locate` gives.
            port: The port, for entries that name one.

        Returns:
            The entry, or None if there is none.
        """
        return self._allow.covering(host, port)

    def judge(self, action: Action, context: Context, /) -> Finding | None:
        """Judge where a `Fetch` or a `Submit` goes.

        Args:
            action: The action to judge.
            context: The call that it comes from, which this guard does not need.

        Returns:
            The objection to its host. It is None if there is none, and for any other action.
        """
        if isinstance(action, Fetch):
            if action.unknown:
                return self._judge_unresolved(action.url)
            return self.locate(action.url).finding
        if isinstance(action, Submit):
            return self.locate(action.form.action).finding
        return None

    def check_address(self, host: str, address: str, port: int) -> Decision:
        """Decide whether to connect to the address that an allowed host resolves to.

        Connect to the very address that was checked, because a second look-up may give another.

        Args:
            host: The host of a URL that `check` has allowed.
            address: The IP address that it resolves to.
            port: The port to connect to.

        Returns:
            The decision. It denies an address on the deny list, and a private one that is not on
            the allow list.
        """
        try:
            host, resolved = canonical_host(host), address_of(address)
        except (TypeError, ValueError):
            resolved = None
        if resolved is None:
            reason = f"{quoted(str(host))} at {quoted(str(address))} is not a host and IP address."
            return refusal(reason, "address.malformed")
        leads = f"{quoted(host)} resolves to {quoted(address)}"
        if entry := self._deny.catching(host, port) or self._deny.covering_address(resolved, port):
            return refusal(f"{leads}, and the deny list has `{entry}`.", "host.denied")
        if self._allow.covering_address(resolved, port):
            return NO_OBJECTION
        reach = address_reach(resolved)
        if reach_of(host) != "loopback":
            if reach == "public":
                return NO_OBJECTION
            return refusal(f"{leads}, which is not a public address. {_LIST_IT}", "host.private")
        if reach != "loopback":
            return refusal(f"{leads}, which is not this machine. {_LIST_IT}", "host.private")
        return settle([self._judge_host(host, port)])

    def _judge_host(self, host: str, port: int) -> Finding | None:
        if entry := self._deny.catching(host, port):
            reason = f"The host `{host}` is denied by the entry `{entry}`. Use another source."
            return Finding(Verdict.DENY, reason, "host.denied")
        if self._allow.covering(host, port):
            return None
        reach = reach_of(host)
        if reach == "loopback" and self._loopback:
            return None
        if reach != "public":
            what = "this machine" if reach == "loopback" else "not on the public internet"
            return Finding(Verdict.DENY, f"The host `{host}` is {what}. {_LIST_IT}", "host.private")
        if self._unknown is Verdict.ALLOW:
            return None
        where = host if port in (80, 443) else f"{host}:{port}"
        reason = f"The host `{where}` is not on the allow list."
        if self._unknown is Verdict.ASK:
            return Finding(Verdict.ASK, reason, "host.unknown", waivable=True)
        return Finding(Verdict.DENY, f"{reason} {_LIST_IT}", "host.unknown")

    def _judge_unresolved(self, spelled: str) -> Finding | None:
        reason = f"The host behind {quoted(_without_password(spelled))} could not be worked out"
        if self._unknown is Verdict.DENY:
            reason += ", and only listed hosts are allowed. Write the URL out in full."
            return Finding(Verdict.DENY, reason, "host.unknown")
        if self._deny:
            # No rule or mode may waive this, or a variable would be a way round the deny list.
            reason += ", so it may be a denied one. Write the URL out in full."
            return Finding(Verdict.ASK, reason, "host.unknown")
        if self._unknown is Verdict.ASK:
            return Finding(Verdict.ASK, f"{reason}.", "host.unknown", waivable=True)
        return None


def _without_password(url: str) -> str:
    """Reasons are logged, and one cut short could hide a password from the secret scanner."""
    scheme, mark, rest = url.partition("://")
    credentials, at, after = rest.rpartition("@")
    user, colon, _ = credentials.partition(":")
    return f"{scheme}{mark}{user}:...{at}{after}" if colon and "/" not in user else url
