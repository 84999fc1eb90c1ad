"""How often the `coding` preset asks about a coding agent's commands. They are decided, never run.

python benchmarks/prompts.py FOLDER/coding-agent.jsonl
"""

import argparse
import json
import tempfile
from collections import Counter

from timing import report

from agentguard import Gate, Policy, ToolSpec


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
        for confined in (False, True):
            spec = ToolSpec(runs="command", confined=confined)
            decisions = [gate.check("shell", {"command": line}, spec=spec) for line in commands]
            name = "confined" if confined else "unconfined"
            share = Counter(decision.verdict for decision in decisions)
            asked, denied = (100 * share[verdict] / len(commands) for verdict in ("ask", "deny"))
            report(f"{name}: % asked, of {len(commands)}", asked, at_most=3 if confined else None)
            report(f"{name}: % denied", denied)
            causes = Counter(decision.rule for decision in decisions if not decision.allowed)
            for rule, count in causes.most_common(6):
                report(f"  {rule}", count)


if __name__ == "__main__":
    main()
