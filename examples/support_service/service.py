"""A support agent for several shops and their users. See docs/guides/web-service.md."""

import logging
import sqlite3
from contextlib import closing
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Annotated

from fastapi import Body, Depends, FastAPI, Header, HTTPException
from pydantic import Field
from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults, RunContext
from pydantic_ai.messages import ModelMessagesTypeAdapter

from agentguard import Gate, Policy, ToolSpec
from agentguard.adapters.pydantic_ai import guard
from agentguard.approval import Answer, Request
from agentguard.audit import JsonlSink
from agentguard.store import SqliteStore

Money = Annotated[Decimal, Field(gt=0, decimal_places=2)]
SPECS = {"refund": ToolSpec(category="payment"), "send_email": ToolSpec(category="messaging")}


@dataclass(frozen=True)
class User:
    name: str
    shop: str
    email: str
    roles: tuple[str, ...] = ()


USERS = {
    "ann": User("ann", "acme", "ann@home.example"),
    "maria": User("maria", "acme", "maria@example.com", ("manager",)),
    "omar": User("omar", "acme", "omar@example.com", ("manager",)),
    "bolt-ann": User("ann", "bolt", "ann@other.example"),
    "bolt-lee": User("lee", "bolt", "lee@example.com", ("manager",)),
}


def signed_in(x_user: Annotated[str, Header()]) -> User:
    """This believes a header. Put your own sign-in here: the gate believes what it returns."""
    if x_user not in USERS:
        raise HTTPException(401)
    return USERS[x_user]


Caller = Annotated[User, Depends(signed_in)]


def tell_managers(request: Request) -> None:
    """Post `request.to_dict()` to your chat here."""
    logging.getLogger("support").warning("Waiting for a manager: %s", request.id)


def create_app(model, folder: Path) -> FastAPI:
    """`model` is any that Pydantic AI takes. All that must outlive the process is in `folder`."""

    def sql(statement: str, *values: object) -> list[tuple]:
        with closing(sqlite3.connect(folder / "shop.db")) as database, database:
            return database.execute(statement, values).fetchall()

    def refund(context: RunContext[User], order: str, amount: Money) -> str:
        """Refund an amount on one of the customer's orders."""
        user = context.deps
        sql("INSERT INTO refunds VALUES (?, ?, ?, ?)", user.shop, user.name, order, str(amount))
        return f"Refunded {amount} on {order}."

    def send_email(to: str, text: str) -> str:
        """Send an email."""
        sql("INSERT INTO outbox VALUES (?, ?)", to, text)
        return f"Sent to {to}."

    store = SqliteStore(folder / "state.db")  # For several machines, a PostgresStore.
    policy = Policy.load(Path(__file__).with_name("policy.toml"))
    shared = {"store": store, "audit": JsonlSink(folder / "audit.jsonl")}
    sql("CREATE TABLE IF NOT EXISTS refunds (shop, user, order_id, amount)")
    sql("CREATE TABLE IF NOT EXISTS outbox (address, text)")
    sql("CREATE TABLE IF NOT EXISTS chats (shop, user, id, messages, UNIQUE (shop, user, id))")

    app, gates, agents = FastAPI(), {}, {}
    for shop in {user.shop for user in USERS.values()}:
        gate = Gate(policy, tenant=shop, require_session=True, on_pending=tell_managers, **shared)
        agent = Agent(model, tools=[refund, send_email], output_type=[str, DeferredToolRequests])
        gates[shop], agents[shop] = gate, guard(agent, gate, specs=SPECS, pause=True)

    async def run(user: User, chat: str, text: str | None) -> dict:
        """Take a chat on from where it stands: with a new message, or else from its pause."""
        key = (user.shop, user.name, chat)
        rows = sql("SELECT messages FROM chats WHERE (shop, user, id) = (?, ?, ?)", *key)
        history = ModelMessagesTypeAdapter.validate_json(rows[0][0]) if rows else []
        parts = [part for message in history for part in message.parts]
        done = {p.tool_call_id for p in parts if p.part_kind in ("tool-return", "retry-prompt")}
        paused = {p.tool_call_id for p in parts if p.part_kind == "tool-call"} - done
        if bool(text) == bool(paused):
            raise HTTPException(409, "This chat waits for approval." if text else "Say something.")
        # A bare yes approves nothing here. The answer that counts is the one in the store.
        resume = DeferredToolResults(approvals=dict.fromkeys(paused, True)) if paused else None
        with gates[user.shop].session(id=chat, user=user.name, attrs={"email": user.email}):
            result = await agents[user.shop].run(
                text, deps=user, message_history=history, deferred_tool_results=resume
            )
        sql("REPLACE INTO chats VALUES (?, ?, ?, ?)", *key, result.all_messages_json())
        if isinstance(result.output, DeferredToolRequests):
            return {"waiting": [question["id"] for question in result.output.metadata.values()]}
        return {"reply": result.output}

    @app.post("/chats/{chat}")
    async def say(chat: str, user: Caller, text: Annotated[str | None, Body(embed=True)] = None):
        return await run(user, chat, text)

    @app.get("/approvals")
    def waiting(user: Caller):
        whose = None if "manager" in user.roles else user.name
        return [request.to_dict() for request in gates[user.shop].approvals.pending(user=whose)]

    @app.post("/approvals/{id}")
    def decide(
        id: str,
        user: Caller,
        approve: Annotated[bool, Body()],
        amount: Annotated[Money | None, Body()] = None,
        note: Annotated[str | None, Body()] = None,
    ):
        approvals = gates[user.shop].approvals
        request = approvals.get(id)
        # The gate lets anyone refuse, so who may see a request is for the service to say.
        if not request or not ("manager" in user.roles or request.session.user == user.name):
            raise HTTPException(404, "No such request waits.")
        answer = Answer(
            "once" if approve else "deny",
            who=user.name,
            roles=user.roles,
            arguments={"amount": amount} if amount else None,
            note=note,
        )
        if not approvals.answer(id, answer):
            problem = request.why_not(answer)
            raise HTTPException(403 if problem else 409, problem or "It no longer waits.")
        return {"state": approvals.outcome(id).state}

    return app
