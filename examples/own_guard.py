"""A guard of your own, alone with `judge` and inside a gate."""

from agentguard import (
    CommandClassifier,
    Finding,
    Gate,
    PathSandbox,
    Policy,
    Run,
    Write,
    guarded,
    judge,
)


class FrozenMigrations:
    """Migrations that have shipped must not change, whichever tool would change them."""

    def judge(self, action, context):
        if isinstance(action, Write) and "migrations/" in action.path.replace("\\", "/"):
            return Finding("deny", "Migrations are frozen. Ask for a new one.", "frozen_migrations")
        return None


# Without a gate. The classifier works out what the command writes, and every guard sees that.
guards = [CommandClassifier(), PathSandbox("."), FrozenMigrations()]
decision = judge([Run("sed -i s/a/b/ migrations/0001.py")], guards=guards)
print(decision.verdict, decision.reason)
assert decision.rule == "frozen_migrations"

# In a gate, no mode or rule overrides its denial.
gate = Gate(Policy(mode="allow_all"), guards=[FrozenMigrations()])


@guarded(gate=gate, writes="path", on_blocked="return")
def write_file(path: str, content: str) -> str:
    with gate.paths.open(path, "w") as file:
        file.write(content)
    return "written"


print(result := write_file("migrations/0001.py", ""))
assert "frozen" in result
