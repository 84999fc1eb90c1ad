"""The workbench's tools. Each function's name and docstring are what the model is given."""

from collections.abc import Awaitable, Callable
from typing import Any

from agentguard.browser.tools import acting, reading, tabs

BUILT_IN: tuple[Callable[..., Awaitable[Any]], ...] = (
    tabs.list_sessions,
    tabs.list_tabs,
    tabs.open_tab,
    tabs.activate_tab,
    tabs.group_tabs,
    tabs.close_tab,
    tabs.navigate,
    tabs.back,
    reading.get_content,
    reading.screenshot,
    reading.inspect,
    acting.click,
    acting.type_text,
    acting.select,
    acting.drag,
    acting.scroll,
)
RENAMED = {"type_text": "type"}
OPT_IN = ("inspect", "scroll")
