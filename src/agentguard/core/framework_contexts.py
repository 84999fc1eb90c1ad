"""What frameworks pass to a tool beside the model's arguments. It stays out of policy and audit."""

import re

CONTEXT_CLASSES = re.compile(
    r"\b(RunContext|RunContextWrapper|ToolContext|ToolRuntime|RunnableConfig|Context|"
    r"FunctionInvocationContext|CancellationToken|CallbackManagerForToolRun|Injected\w+)\b"
)
_PACKAGES = """
    agent_framework agents autogen_core crewai fastmcp google langchain langchain_core langgraph
    llama_index mcp pydantic_ai smolagents strands workflows
"""
_FRAMEWORKS = frozenset(_PACKAGES.split())


def is_context(value: object) -> bool:
    return any(
        kind.__module__.partition(".")[0] in _FRAMEWORKS and CONTEXT_CLASSES.match(kind.__name__)
        for kind in type(value).__mro__
    )
