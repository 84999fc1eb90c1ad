"""How often the `coding` preset asks about a coding agent's commands. They are decided, never run.

python benchmarks/prompts.py FOLDER/coding-agent.jsonl
"""

import argparse
import json
import tempfile
from collections import Counter
from functools import partial

from timing import report

from agentguard import Gate, Policy, ToolSpec
from agentguard.hooks import claude
from agentguard.hooks.answering import inside_or_outside
from agentguard.hooks.outside import OutsideCommands
from agentguard.hooks.protocol import Payload


def by_a_tool(gate, commands, *, confined):
    spec = ToolSpec(runs="command", confined=confined)
    return (gate.check("shell", {"command": line}, spec=spec) for line in commands)


def by_the_hook(gate, commands):
    guard = OutsideCommands(gate.policy.confine.outside)
    session = Gate(gate.policy, guards=[guard]).session(agent="claude")
    for line in commands:
        call = claude.judged(Payload("Bash", {"command": line}, gate.paths.root, "s", None, {}))
        yield inside_or_outside(session, call)[1].decision


# Name: how the commands are decided, and the most that may ask, in per cent.
WAYS = {
    "unconfined": (partial(by_a_tool, confined=False), None),
    "confined": (partial(by_a_tool, confined=True), 3),
    "hook --confine": (by_the_hook, 2),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", help="JSON lines, each with a `command`")
    parser.add_argument("--workspace", help="the folder that the commands call their project")
    options = parser.parse_args()
    with open(options.corpus, encoding="utf-8") as lines:
        commands = [json.loads(line)["command"] for line in lines]
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        gate = Gate(Policy.preset("coding", workspace=folder))
        if options.workspace:
            commands = [command.replace(options.workspace, folder) for command in commands]
        for name, (decide, target) in WAYS.items():
            decisions = list(decide(gate, commands))
            share = Counter(decision.verdict for decision in decisions)
            asked, denied = (100 * share[verdict] / len(commands) for verdict in ("ask", "deny"))
            report(f"{name}: % asked, of {len(commands)}", asked, at_most=target)
            report(f"{name}: % denied", denied)
            causes = Counter(decision.rule for decision in decisions if not decision.allowed)
            for rule, count in causes.most_common(6):
                report(f"  {rule}", count)


if __name__ == "__main__":
    main()
