"""A Pydantic AI agent that pauses for a refund, and cannot be resumed into paying twice.

The model is scripted, so this needs no key.
"""

# needs: pydantic_ai

from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from agentguard import Gate, Policy
from agentguard.adapters.pydantic_ai import guard

paid = []


def refund(order: str, amount: int) -> str:
    """Refund an order."""
    paid.append(amount)
    return f"Refunded {amount} on {order}."


def model(messages, info):
    if len(messages) == 1:
        return ModelResponse([ToolCallPart("refund", {"order": "A17", "amount": 40})])
    return ModelResponse([TextPart(messages[-1].parts[0].content)])


agent = Agent(FunctionModel(model), tools=[refund], output_type=[str, DeferredToolRequests])
guard(agent, Gate(Policy(ask=["refund"])), pause=True)

paused = agent.run_sync("Refund order A17")
for question in paused.output.metadata.values():
    print(f"{question['reason']}\n{question['preview']}\n")

answers = DeferredToolResults(approvals=dict.fromkeys(paused.output.metadata, True))
for _ in range(2):
    result = agent.run_sync(message_history=paused.all_messages(), deferred_tool_results=answers)
    print(result.output)

assert paid == [40]
