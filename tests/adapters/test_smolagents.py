import pytest

pytest.importorskip("smolagents")

from smolagents import CodeAgent, PythonExecutor, ToolCallingAgent, tool

from agentguard import PolicyError
from agentguard.adapters.smolagents import guard
from tests.adapters.drivers.smolagents import Code, ToolCalling
from tests.adapters.world import SPECS


def test_a_refusal_stops_generated_code_and_is_audited_even_if_caught(world):
    agent = Code(world.tools(), world.open(), "sync", specs=SPECS).target
    executor = agent.python_executor
    executor.send_tools(agent.tools)
    with pytest.raises(Exception, match="Blocked"):
        executor("wipe()\nadd(1)")
    executor("try:\n    wipe()\nexcept Exception:\n    pass")
    assert world.ran == [] and [event["outcome"] for event in world.events] == ["blocked"] * 2
    assert executor.timeout_seconds > world.gate.policy.approval.timeout


def test_tools_added_later_and_managed_agents(world):
    driver = ToolCalling([], world.open(), "sync", specs=SPECS)
    driver.target.tools["wipe"] = tool(world.tools()[2])
    assert "Blocked" in driver.run(("wipe", {})).seen

    inner = ToolCalling(world.tools(), None, "sync")
    inner.script.calls = [("wipe", {})]
    inner.target.name, inner.target.description = "inner", "Helps."
    outer = ToolCallingAgent([], inner.target.model, managed_agents=[inner.target])
    guard(outer, world.gate).managed_agents["inner"]("go")
    assert world.ran == [] and "Blocked" in inner.script.seen


def test_exporting_is_refused(world):
    class Remote(PythonExecutor):
        send_tools = send_variables = __call__ = None

    gate, tools = world.open(), [tool(world.tools()[0])]
    with pytest.raises(PolicyError, match="remote executor"):
        guard(CodeAgent(tools, None, executor=Remote()), gate)
    with pytest.raises(PolicyError, match="`shout`"):
        guard(CodeAgent([], None, executor_kwargs={"additional_functions": {"shout": print}}), gate)
    with pytest.raises(PolicyError, match="cannot be exported"):
        guard(CodeAgent(tools, None), gate).tools["add"].to_dict()
