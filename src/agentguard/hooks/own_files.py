"""An agent's long output, plans and memory, which it keeps outside the workspace."""

from __future__ import annotations

import os
import sys
from dataclasses import replace

from agentguard.guards.paths.resolve import within
from agentguard.hooks.protocol import Agent, Judged, OwnFolder, Payload, memory_spec
from agentguard.policy import Policy

_NOTES = ("plan", "memory")


def folders_for(agent: Agent, payload: Payload) -> tuple[list[str], list[str]]:
    """The agent's own folders that this call may write, and those that it may only read.

    Only a file tool writes plans and memory, since what a command writes cannot be checked.
    """
    folders = agent.own_folders(payload)
    named = _named(agent, payload, folders)
    writable = [f for f in folders if f.kind == "scratch" or (f is named and f.kind in _NOTES)]
    return [f.path for f in writable], [f.path for f in folders if f not in writable]


def opened(policy: Policy, writable: list[str], readable: list[str]) -> Policy:
    """The policy with these as further roots, so that its other boundaries hold there too."""
    paths = policy.paths
    listed = [os.path.realpath(os.path.expanduser(root)) for root in paths.roots]
    readable = [folder for folder in readable if not within(os.path.realpath(folder), listed)]
    # A hook runs this code unconfined, so a project that holds it must not let the agent edit it.
    workspace = os.path.realpath(policy.workspace)
    code = map(os.path.realpath, (sys.prefix, os.path.dirname(os.path.dirname(__file__))))
    readable += [each for each in code if each != workspace and within(each, [workspace, *listed])]
    roots = {
        "roots": (*paths.roots, *writable),
        "read_only_roots": (*paths.read_only_roots, *readable),
    }
    return policy.model_copy(update={"paths": paths.model_copy(update=roots)})


def with_consent(agent: Agent, payload: Payload, call: Judged) -> Judged:
    """The call, set to need no approval if it is a file tool at work on the agent's own file."""
    named = _named(agent, payload, agent.own_folders(payload))
    if named is None or call.spec is None:
        return call
    if named.kind == "other_project":
        return call._replace(spec=replace(call.spec, category=named.kind))
    checked = memory_spec(payload).no_secrets if named.kind == "memory" else ()
    return call._replace(spec=replace(call.spec, verdict="allow", no_secrets=checked))


def _named(agent: Agent, payload: Payload, folders: list[OwnFolder]) -> OwnFolder | None:
    path = payload.input.get("file_path")
    if payload.tool not in agent.FILE_TOOLS or not isinstance(path, str) or "\0" in path:
        return None
    # Gemini undoes percent-encoding, so the name might lead elsewhere.
    if "%" in path:
        return None
    real = os.path.realpath(os.path.join(payload.cwd, os.path.expanduser(path)))
    return next((f for f in folders if within(real, [os.path.realpath(f.path)])), None)
