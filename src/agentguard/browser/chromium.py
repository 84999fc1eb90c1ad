"""Finding Chromium, and starting it so that nothing leaves but through the proxy."""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import filelock
import platformdirs
from playwright.async_api import BrowserContext, Error, Playwright, ProxySettings

from agentguard.browser.errors import BrowserError
from agentguard.core.errors import PolicyError
from agentguard.core.text import quoted
from agentguard.gate import Gate
from agentguard.policy import Policy

_PROGRAMS = (
    "chromium",
    "chromium-browser",
    "google-chrome",
    "google-chrome-stable",
    "chrome",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
    r"C:\Program Files\Google\Chrome\Application\chrome.exe",
)
QUIET_FLAGS = (
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-domain-reliability",
    "--disable-quic",
    "--disable-sync",
)
_FLAGS = (
    *QUIET_FLAGS,
    # WebRTC would send UDP past the proxy, and look up the names of its servers.
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
)
_NO_DISPLAY = (
    "Chromium cannot open a window, because there is no display. Signing in and "
    "`headless = false` need a desktop."
)
_PREFERENCES = {
    # Interception never sees a preloaded page, nor the click that then opens it.
    "net": {"network_prediction_options": 2},
    "autofill": {"profile_enabled": False, "credit_card_enabled": False},
    "profile": {"password_manager_enabled": False},
    "credentials_enable_service": False,
}


def find(policy: Policy) -> str:
    if named := policy.browser.chromium:
        path = os.path.expanduser(named)
        if found := shutil.which(Path(policy.workspace, path) if os.path.dirname(path) else path):
            return os.fspath(found)
        raise BrowserError(f"browser.chromium: {quoted(named)} is not a program that can be run.")
    if program := next(filter(None, map(shutil.which, _PROGRAMS)), None):
        return program
    raise BrowserError("Chromium is not on PATH. Install it, or set `chromium` under [browser].")


@contextmanager
def profile(gate: Gate) -> Iterator[Path]:
    """The profile's folder, which no other workbench may use meanwhile."""
    if (named := gate.policy.browser.profile) is None:
        with TemporaryDirectory(prefix="agentguard-browser-", ignore_cleanup_errors=True) as name:
            yield Path(name)
        return
    if (path := named.replace("\\", "/")).startswith(("~", ".")) or "/" in path:
        folder = Path(gate.policy.workspace, os.path.expanduser(path)).resolve()
    else:
        folder = platformdirs.user_state_path("agentguard") / "profiles" / named
    if not gate.paths.disabled and gate.paths.check(folder / "Default/Cookies", "read").allowed:
        raise PolicyError(
            f"browser.profile: the agent's file tools could read the cookies in {folder}. "
            "Move it out of the workspace, or list it under `paths.deny`."
        )
    lock = filelock.FileLock(folder / "agentguard.lock", blocking=False)
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise BrowserError(
            f"The profile {folder} is in use. Give each workbench its own."
        ) from None
    except OSError as error:
        raise BrowserError(f"The profile {folder} cannot be used: {error.strerror}.") from None
    try:
        yield folder
    finally:
        lock.release()


def through(proxy: str) -> ProxySettings:
    # Chromium would otherwise reach this machine directly.
    return {"server": proxy, "bypass": "<-loopback>"}


async def launch(
    playwright: Playwright, policy: Policy, folder: Path, proxy: str | None
) -> BrowserContext:
    """Without a proxy it is a window for a person, and nothing is guarded."""
    _set_preferences(folder / "Default" / "Preferences")
    try:
        return await playwright.chromium.launch_persistent_context(
            folder,
            executable_path=find(policy),
            headless=policy.browser.headless and proxy is not None,
            args=_FLAGS if proxy else QUIET_FLAGS,
            proxy=through(proxy) if proxy else None,
            accept_downloads=False,
            service_workers="allow" if proxy else "block",  # Interception refuses them.
            # Playwright turns Chromium's sandbox off unless told. Root cannot have it.
            chromium_sandbox=not (hasattr(os, "geteuid") and os.geteuid() == 0),
            handle_sigint=False,
            handle_sigterm=False,
        )
    except Error as error:
        if "XServer" in error.message or "$DISPLAY" in error.message:
            raise BrowserError(_NO_DISPLAY) from error
        raise BrowserError(f"Chromium did not start: {error.message[:1500]}") from error


def _set_preferences(file: Path) -> None:
    try:
        kept = json.loads(file.read_bytes()) if file.exists() else {}
    except ValueError:
        raise BrowserError(f"{file} is damaged. Delete it: sign-ins are kept elsewhere.") from None
    for key, value in _PREFERENCES.items():
        kept[key] = kept.get(key, {}) | value if isinstance(value, dict) else value
    file.parent.mkdir(exist_ok=True)
    file.write_text(json.dumps(kept), "utf-8")
