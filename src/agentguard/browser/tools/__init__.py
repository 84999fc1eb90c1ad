"""The workbench's tools. Each function's name and docstring are what the model is given."""

from collections.abc import Awaitable, Callable
from typing import Any

from agentguard.browser.tool_context import CONTROL, GO, READ, RETURN
from agentguard.browser.tools import acting, reading, tabs
from agentguard.core.calls import ToolSpec

# Arranging its own tabs counts as reading: it changes nothing outside the workbench.
BUILT_IN: dict[Callable[..., Awaitable[Any]], ToolSpec] = {
    tabs.list_sessions: READ,
    tabs.list_tabs: READ,
    tabs.open_tab: GO,
    tabs.activate_tab: READ,
    tabs.group_tabs: READ,
    tabs.close_tab: READ,
    tabs.navigate: GO,
    tabs.back: RETURN,
    reading.get_content: READ,
    reading.screenshot: READ,
    reading.inspect: READ,
    acting.click: CONTROL,
    acting.type_text: CONTROL,
    acting.select: CONTROL,
    acting.drag: CONTROL,
    acting.scroll: CONTROL,
}
RENAMED = {"type_text": "type"}
OPT_IN = ("inspect", "scroll")
