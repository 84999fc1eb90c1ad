"""Which frameworks the conformance suite runs, and how. `python -m` it for the docs' matrix."""

from dataclasses import dataclass, field
from importlib import import_module

import pytest

BOTH = ("sync", "async")


@dataclass(frozen=True)
class Framework:
    title: str
    driver: str
    package: str | None
    modes: tuple = BOTH
    pause: str | None = None
    """What its own pause is, if the adapter uses one."""
    differs: dict = field(default_factory=dict)
    """Cases that it meets in another way, or not at all. The suite asserts that way."""

    def load(self):
        if self.package:
            pytest.importorskip(self.package, reason=f"{self.title} is not installed")
        module, name = self.driver.split(":")
        return getattr(import_module(f"tests.adapters.{module}"), name)


REJECTS = "The framework refuses a value of the wrong type before the gate sees it."
REJECTS_LIST = "The framework refuses a list inside a string before the gate sees it."

FRAMEWORKS = [
    Framework(
        "Pydantic AI",
        "drivers.pydantic_ai:Agents",
        "pydantic_ai",
        pause="deferred tools",
        differs={"list": REJECTS_LIST},
    ),
    Framework(
        "LangChain",
        "drivers.langchain:Agents",
        "langchain",
        pause="interrupt",
        differs={"list": REJECTS_LIST},
    ),
    Framework(
        "LangGraph `ToolNode`",
        "drivers.langchain:Graphs",
        "langchain",
        pause="interrupt",
        differs={
            "list": REJECTS_LIST,
            "parallel_pause": "With `pause=True`, an ask among several calls of one step is "
            "refused, and the model is told to make it alone: on resume a `ToolNode` repeats "
            "finished calls, and may give an answer to the wrong one.",
        },
    ),
    Framework(
        "OpenAI Agents",
        "drivers.openai_agents:Agents",
        "agents",
        pause="interruptions",
        differs={"list": REJECTS_LIST},
    ),
    Framework("MCP `MCPServer`", "drivers.mcp:Servers", "mcp", pause="elicitation"),
    Framework("MCP low-level `Server`", "drivers.mcp:LowLevel", "mcp", ("async",), "elicitation"),
    Framework("FastMCP", "drivers.fastmcp:Servers", "fastmcp", pause="elicitation"),
    Framework(
        "Claude Agent SDK (callbacks only)",
        "drivers.claude_agent_sdk:Callbacks",
        "claude_agent_sdk",
        ("async",),
        "`can_use_tool`",
        {
            "types": "A hook is given no schema, so values are judged as the model sent them, "
            "without an MCP tool's defaults. A rule on a number denies text in its place.",
            "errors": "No hook can change the text of a tool's error, so it is not redacted.",
            "decorated": "The tool runs outside the hook, so `@guarded` would judge it again.",
        },
    ),
    Framework(
        "smolagents `ToolCallingAgent`",
        "drivers.smolagents:ToolCalling",
        "smolagents",
        ("sync",),
        differs={"number": REJECTS, "list": REJECTS},
    ),
    Framework("smolagents `CodeAgent`", "drivers.smolagents:Code", "smolagents", ("sync",)),
    Framework("Google ADK", "drivers.google_adk:Agents", "google.adk", pause="confirmation"),
    Framework("OpenAI loop", "drivers.loops:Chat", "openai"),
    Framework("OpenAI Responses loop", "drivers.loops:Responses", "openai"),
    Framework("Anthropic loop", "drivers.loops:Messages", "anthropic"),
    Framework("Strands", "drivers.strands:Agents", "strands", differs={"list": REJECTS_LIST}),
    Framework(
        "Microsoft Agent Framework",
        "drivers.agent_framework:Agents",
        "agent_framework",
        differs={"list": REJECTS_LIST},
    ),
    Framework("LlamaIndex", "drivers.llama_index:Agents", "llama_index.core"),
    Framework(
        "AutoGen",
        "drivers.autogen:Agents",
        "autogen_agentchat",
        differs={
            "list": REJECTS_LIST,
            "session": "Its thread for a sync tool loses the active session: pass `session=`.",
        },
    ),
]
CREWAI = Framework("CrewAI", "crewai.driver:Crews", "crewai", differs={"list": REJECTS_LIST})

# Each column's case in the suite, and the keys of `differs` that bear on it.
COLUMNS = {
    "1": (),
    "2": (),
    "3": (),
    "4": (),
    "5": ("parallel_pause",),
    "6": ("number", "list", "types"),
    "7": (),
    "8": ("errors",),
    "9": ("decorated",),
    "10": ("session",),
    "11": (),
    "12": ("session",),
    "13": (),
    "14": (),
}


def matrix():
    notes = {}
    rows = [["Framework", "Run", "Pause", *COLUMNS], ["---"] * (3 + len(COLUMNS))]
    for framework in (*FRAMEWORKS, CREWAI):
        rows.append([framework.title, ", ".join(framework.modes), framework.pause or "none"])
        for column, keys in COLUMNS.items():
            found = [framework.differs[key] for key in keys if key in framework.differs]
            letters = sorted({notes.setdefault(n, chr(ord("a") + len(notes))) for n in found})
            plain = "n/a" if column in ("4", "13", "14") and not framework.pause else "yes"
            rows[-1].append(f"({', '.join(letters)})" if letters else plain)
    table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return table + "\n\n" + "\n".join(f"- ({letter}) {note}" for note, letter in notes.items())


if __name__ == "__main__":
    print(matrix())
