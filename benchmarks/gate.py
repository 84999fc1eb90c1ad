"""What a guarded call costs, beside cedarpy and Edictum in the same run.

python benchmarks/gate.py
"""

import asyncio
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import cedarpy
import edictum
from timing import interleave, report

from agentguard import Gate, Policy, guarded
from agentguard.audit import JsonlSink

RULES = 20
CALLS = 300
PATH = "src/app/models/user.py"


def rules(count):
    """Each on its own tool, with a condition, as the peers' are. The last is on ours."""
    tools = [*(f"tool_{n}" for n in range(count - 1)), "refund"]
    return [{"verdict": "deny", "tool": tool, "when": {"amount": {"gt": 100}}} for tool in tools]


def ours(folder, count=RULES, audit=None):
    gate = Gate(Policy(workspace=folder, allow=["refund"], rules=rules(count - 1)), audit=audit)

    @guarded(gate=gate)
    def refund(order, amount):
        return "refunded"

    return lambda: refund("A-1042", 20)


def ours_with_path(folder, count=RULES):
    """A read, under deny rules for folders, for names and for endings."""
    file = Path(folder, PATH)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.touch()
    forms = ("read(private{}/**)", "read(**/secret{}.txt)", "read(*.key{})", "read(src/gen{}/*.py)")
    deny = [forms[n % len(forms)].format(n) for n in range(count)]
    gate = Gate(Policy(workspace=folder, deny=deny))
    read_file = guarded(gate=gate, reads="path", name="read_file")(lambda path: "text")
    return lambda: read_file(PATH)


def ours_with_hosts(count):
    hosts = [f"site{n}.example" for n in range(count)]
    gate = Gate(Policy(network={"allow": hosts}))
    fetch = guarded(gate=gate, fetches="url", name="fetch")(lambda url: "text")
    return lambda: fetch("https://docs.site7.example/page")


def cedar():
    """Its bare decision, with the policies and entities parsed beforehand."""
    text = 'permit(principal, action == Action::"refund", resource);' + "".join(
        f'forbid(principal, action == Action::"{rule["tool"]}", resource) '
        "when { context.amount > 100 };"
        for rule in rules(RULES - 1)
    )
    policies, entities = cedarpy.PolicySet.from_str(text), cedarpy.Entities.from_json_str("[]")
    # As dictionaries: it would parse `Agent::"a"` on each call, which adds two fifths.
    request = {
        "principal": {"type": "Agent", "id": "a"},
        "action": {"type": "Action", "id": "refund"},
        "resource": {"type": "Tool", "id": "refund"},
        "context": {"order": "A-1042", "amount": 20},
    }
    assert cedarpy.is_authorized(request, policies, entities).allowed
    return lambda: cedarpy.is_authorized(request, policies, entities)


def edictum_calls(log):
    """`CALLS` calls in one turn of an event loop, since it is async, with its file audit."""

    def rule(tool):
        @edictum.precondition(tool)
        def small(call):
            large = call.args["amount"] > 100
            return edictum.Decision.fail("too much") if large else edictum.Decision.pass_()

        return small

    guard = edictum.Edictum(
        rules=[rule(each["tool"]) for each in rules(RULES)],
        audit_sink=edictum.FileAuditSink(log),
        limits=edictum.OperationLimits(max_attempts=10**9, max_tool_calls=10**9),
    )

    async def calls():
        for _ in range(CALLS):
            await guard.run("refund", {"order": "A-1042", "amount": 20}, lambda **_: "refunded")

    return lambda: asyncio.run(calls())


def repeated(call):
    def calls():
        for _ in range(CALLS):
            call()

    return calls


def import_ms():
    code = "import time; t = time.process_time(); import agentguard; print(time.process_time() - t)"
    runs = (subprocess.check_output([sys.executable, "-c", code]) for _ in range(9))
    return statistics.median(map(float, runs)) * 1000


def main():
    with tempfile.TemporaryDirectory() as folder:
        single = {
            "cedarpy, bare decision": cedar(),
            "20 rules": ours(folder),
            "2,000 rules": ours(folder, 2000),
            "a read, 20 path rules": ours_with_path(folder),
            "a read, 2,000 path rules": ours_with_path(folder, 2000),
            "10 hosts": ours_with_hosts(10),
            "10,000 hosts": ours_with_hosts(10_000),
            "with the chained log": ours(folder, audit=JsonlSink(Path(folder, "ours.jsonl"))),
        }
        contenders = {name: repeated(call) for name, call in single.items()}
        contenders["Edictum, file audit"] = edictum_calls(Path(folder, "edictum.jsonl"))
        cost = {name: seconds / CALLS * 1e6 for name, seconds in interleave(contenders).items()}
    for name, microseconds in cost.items():
        report(f"{name} (µs of CPU a call)", microseconds)
    for one, other, target in (
        ("20 rules", "cedarpy, bare decision", 0.5),
        ("a read, 20 path rules", "cedarpy, bare decision", 1),
        ("a read, 2,000 path rules", "cedarpy, bare decision", 2),
        ("2,000 rules", "20 rules", 2),
        ("10,000 hosts", "10 hosts", 2),
        ("with the chained log", "Edictum, file audit", 0.2),
    ):
        report(f"{one} / {other}", cost[one] / cost[other], at_most=target)
    report("import agentguard (ms)", import_ms(), at_most=20)


if __name__ == "__main__":
    main()
