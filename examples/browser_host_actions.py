"""A host application adds actions of its own to a workbench, each with its own scope.

The administrator's policy locks one scope off and denies one setting. The user's policy switches
everything on, and changes neither. Needs the `browser` extra and Chromium.
"""

# needs: playwright, mcp, chromium

import asyncio
from typing import Literal

from agentguard import Blocked, Gate, Policy, ToolSpec
from agentguard.approval import Answer
from agentguard.browser import Workbench

bookmarks: dict[str, str] = {}
settings = {"theme": "light", "home_page": "https://intranet.example.com/"}
proposals: dict[str, tuple[str, str]] = {}


def add_bookmark(title: str, url: str) -> str:
    """Bookmark a page."""
    bookmarks[title] = url
    return "Saved."


def set_theme(theme: Literal["light", "dark"]) -> str:
    """Change how the application looks."""
    settings["theme"] = theme
    return "Changed."


async def ask_model(prompt: str) -> str:
    """Send a prompt through the company's AI gateway, which holds the provider's key."""
    return f"(the gateway's answer to {prompt!r})"


def propose_change(setting: Literal["theme", "home_page"], value: str) -> dict[str, str]:
    """Propose a new value for a setting. Nothing changes until apply_change."""
    proposals[id := f"p{len(proposals) + 1}"] = (setting, value)
    return {"proposal": id, "setting": setting, "value": value}


def apply_change(proposal: str, setting: str, value: str) -> str:
    """Apply a proposal. Repeat its setting and value, so that the person sees what they approve."""
    if proposals.get(proposal) != (setting, value):
        raise ValueError("that is not what was proposed")
    settings[setting] = value
    return "Applied."


def person(request):
    print(f"  The person approves: {request.call.tool} {dict(request.call.arguments)}")
    return Answer.ONCE


central = Policy(
    mode="allow_all",
    network={"unknown": "allow"},
    browser={"scopes": {"ai_gateway": False}},
    locked=["browser.scopes.ai_gateway"],
    rules=[
        {
            "verdict": "deny",
            "tool": "*_change",
            "when": {"setting": {"eq": "home_page"}},
            "reason": "The home page is set by your administrator.",
        }
    ],
)
policy = Policy(
    allow=["add_bookmark", "set_theme", "ask_model", "propose_change"],
    network={"deny": ["ads.example.com"]},
    browser={"scopes": dict.fromkeys(["bookmarks", "appearance", "ai_gateway", "changes"], True)},
)


async def main() -> None:
    workbench = Workbench(Gate(policy, central=central, approver=person))
    workbench.add_action(add_bookmark, scope="bookmarks", spec=ToolSpec(fetches="url"))
    workbench.add_action(set_theme, scope="appearance")
    workbench.add_action(ask_model, scope="ai_gateway", spec=ToolSpec(no_secrets="prompt"))
    workbench.add_action(propose_change, scope="changes")
    workbench.add_action(apply_change, scope="changes", spec=ToolSpec(verdict="ask"))

    async def attempt(tool: str, **arguments: str):
        try:
            result = await workbench.call(tool, arguments)  # As an MCP client's call would go.
        except Blocked as blocked:
            result = blocked
        print(f"{tool}: {result}")
        return result

    async with workbench:
        await attempt("add_bookmark", title="Docs", url="https://docs.example.com/")
        await attempt("add_bookmark", title="Offer", url="https://ads.example.com/")
        await attempt("set_theme", theme="dark")
        await attempt(
            "apply_change", **await attempt("propose_change", setting="theme", value="light")
        )
        gateway = await attempt("ask_model", prompt="Summarize this page.")
        home_page = await attempt("propose_change", setting="home_page", value="about:blank")

    assert list(bookmarks) == ["Docs"] and settings["theme"] == "light"
    assert gateway.decision.rule == "browser.scope"
    assert home_page.decision.layer == "central"


if __name__ == "__main__":
    asyncio.run(main())
