"""Following a tree as a shell would, down every branch, without running anything."""

from __future__ import annotations

from agentguard.core.errors import InputTooLarge
from agentguard.guards.shell import tree
from agentguard.guards.shell.dialects import shell_for
from agentguard.guards.shell.invocation import Invocation, ShellFrame
from agentguard.guards.shell.redirects import redirect_input, redirect_output
from agentguard.guards.shell.state import (
    MAX_VALUE,
    MAX_VARIABLES,
    NOTHING,
    UNKNOWN,
    State,
    Value,
    merge,
    origin_of,
    parameters,
    unknown,
)
from agentguard.guards.shell.walk import ActiveFunction, Walk

MAX_UNROLLED = 16
_PASSES = 4
# Recursion under a condition or over a list has an end, so it is no fork bomb.
_GUARDED = -1000


class Interpreter(ShellFrame):
    """Walking a node leaves in `state` what holds if it succeeded."""

    def __init__(self, walk: Walk, dialect: str, state: State) -> None:
        super().__init__(walk, shell_for(dialect), state)
        self._uncalled: dict[int, tuple[tree.FunctionDefinition, Interpreter]] = {}

    def finish(self) -> None:
        """Judge the functions that were not called: a later command may call them."""
        while self._uncalled:
            function, frame = self._uncalled.pop(next(iter(self._uncalled)))
            frame.state = frame.state.forget()
            frame.enter(function, None)

    def switch_to(self, dialect: str) -> None:
        self.shell = shell_for(dialect)

    def script(self, text: str) -> Value:
        if self.depth:
            self.walk.step(len(text) // 4)
        self.either_way(self.shell.read(text, self.walk.parser))
        return self.output

    def substitute(self, body: tree.Node, stdin: Value | None = None) -> Value:
        self.stdin = self.stdin.guessed()
        inner = self.nested(stdin)
        inner.visit(body)
        return inner.output

    def either_way(self, node: tree.Node) -> None:
        failed = self.visit(node)
        self.state = merge(self.state, failed)

    def visit(self, node: tree.Node) -> State:
        """Walk a node, and give the state that holds if it failed."""
        self.walk.step()
        if not isinstance(node, tree.Command):
            # One command may take part of the input, and leave the rest to the next.
            self.stdin = self.stdin.guessed()
        match node:
            case tree.Command():
                return self._command(node)
            case tree.Pipeline():
                return self._pipeline(node)
            case tree.AndOrList():
                return self._chain(node)
            case tree.Block():
                return self._block(node)
            case tree.Branch():
                self._branch(node)
            case tree.LoopStatement():
                self._loop(node)
            case tree.FunctionDefinition():
                self._define(node)
            case tree.Evaluate():
                self._emit(
                    unknown(origin=origin_of([self.shell.value(w, self) for w in node.words]))
                )
            case tree.Unreadable():
                self.unreadable(node.source, node.why)
        return self.state

    def _emit(self, output: Value) -> None:
        if self.output is NOTHING:
            self.output = output
        elif output is not NOTHING:
            # One after the other is only a guess, but it may be plainly destructive.
            guess = "...\n" + self.output.text.removeprefix("...\n") + output.text
            guess = guess if " " in guess and len(guess) <= MAX_VALUE else "..."
            self.output = unknown(guess, self.output.origin | output.origin)

    def _command(self, node: tree.Command) -> State:
        inner = self.nested(levels=0)
        words = self.shell.words(node.words, inner)
        other = self.shell.other_words(node.words, inner) if inner.state.variables else None
        before = inner.state
        targets = [self.shell.target(redirect, inner) for redirect in node.redirects]
        for assignment in node.assignments:
            self.shell.assign(assignment, inner, bool(words))
        call = None
        if words or targets:
            call = Invocation(inner, words or [Value(":")], node.source)
            if targets:
                redirect_input(call, node.redirects, targets)
            start = inner.state
            if other and " " not in other[0].text.partition("/")[0]:
                inner.also(call, other)
            elif words:
                inner.dispatch(call)
            end, inner.state = inner.state, start
            if targets:
                redirect_output(call, node.redirects, targets)
            inner.state = _without(node.assignments, before, start, end) if words else end
            # A file that cannot be opened leaves no output.
            fails = targets and any(r.operator == "<" for r in node.redirects)
            self._emit(call.output.guessed() if fails else call.output)
        self.state = inner.state
        failed = call.failed if call and call.failed and not node.assignments else self.state
        # When a redirect fails, the command does not run at all.
        return merge(failed, before) if targets or (words and node.assignments) else failed

    def also(self, call: Invocation, words: list[Value]) -> None:
        """Examine a command, and a second reading of its words."""
        twin = self.nested(levels=0)
        self.dispatch(call)
        twin.dispatch(other := Invocation(twin, words, call.source))
        self.state = merge(self.state, twin.state)
        if other.output != call.output:
            call.output = call.output.guessed()

    def dispatch(self, call: Invocation) -> None:
        name = call.spelled[0]
        if name is None or name not in self.state.functions:
            self.shell.run(call)
            return
        call.shadowed = True
        if function := self.state.functions[name]:
            self._uncalled.pop(id(function), None)
            inner = self.nested()
            inner.enter(function, call)
            self.state, call.output = inner.state, inner.output
        else:
            call.raise_to("unknown", "may or may not be a function")
            self.shell.run(call)
            self.state = self.state.forget()

    def enter(self, function: tree.FunctionDefinition, call: Invocation | None) -> None:
        walk = self.walk
        for name, forks, calls in walk.active:
            if call and name == function.name:
                calls += [self.forks > forks] if self.forks >= forks else []
                if len(calls) > 1 and any(calls):
                    call.destroys("shell.fork_bomb")
                call.raise_to("unknown", "calls itself")
                return
        before = self.state
        outer = {name: value for name, value in before.variables.items() if name.isdigit()}
        variables = {name: v for name, v in before.variables.items() if name not in outer}
        self.state = before._replace(variables=variables | (parameters(call.words) if call else {}))
        walk.active.append(ActiveFunction(function.name, self.forks, []))
        walk.exits.append([])
        walk.locals.append(set())
        self.either_way(function.body)
        walk.active.pop()
        self._leave()
        variables = {name: v for name, v in self.state.variables.items() if not name.isdigit()}
        variables |= dict.fromkeys(walk.locals.pop(), UNKNOWN)
        self.state = self.state._replace(variables=variables | outer)

    def _leave(self) -> None:
        for state in self.walk.exits.pop():
            self.state = merge(self.state, state)

    def _define(self, node: tree.FunctionDefinition) -> None:
        if len(self.state.functions) >= MAX_VARIABLES:
            raise InputTooLarge(f"The command is past the limit of {MAX_VARIABLES} functions.")
        if self.shell.is_taken(node.name) or node.name in self.walk.programs:
            call = Invocation(
                self.nested(levels=0), [Value("function"), Value(node.name)], node.name
            )
            call.raise_to("unknown", "is redefined as a function")
        self.state = self.state._replace(functions={**self.state.functions, node.name: node})
        self._uncalled[id(node)] = node, self.nested()

    def _pipeline(self, node: tree.Pipeline) -> State:
        if len(node.stages) == 1:
            failed = self.visit(node.stages[0])
            if node.negated:
                self.state, failed = failed, self.state
            return failed
        flowing = self.stdin
        for stage in node.stages:
            inner = self.nested(flowing, levels=0)
            inner.forks += 1
            inner.piped = stage is not node.stages[0]
            inner.either_way(stage)
            flowing = inner.output
        self._emit(flowing)
        # Some shells run the last stage in the shell itself.
        self.state = merge(self.state, inner.state)
        return self.state

    def _chain(self, node: tree.AndOrList) -> State:
        failed = self.visit(node.first)
        for operator, link in node.rest:
            if operator == "&&":
                failed = merge(failed, self.visit(link))
            else:
                succeeded, self.state = self.state, failed
                failed = self.visit(link)
                self.state = merge(succeeded, self.state)
        self.output = self.output.guessed()
        return failed

    def _block(self, node: tree.Block) -> State:
        inner = self.nested(levels=node.subshell)
        inner.forks += node.subshell
        targets = [self.shell.target(redirect, inner) for redirect in node.redirects]
        if targets:
            source = " ".join(r.operator + r.target.source for r in node.redirects)
            call = Invocation(inner.nested(levels=0), [Value(":")], source)
            redirect_input(call, node.redirects, targets)
            inner.stdin = call.frame.stdin if len(node.body) == 1 else call.frame.stdin.guessed()
        failed = inner.state
        for child in node.body:
            inner.state = merge(inner.state, failed)
            failed = inner.visit(child)
        if targets:
            call.output = inner.output
            redirect_output(call, node.redirects, targets)
            inner.output, failed = call.output, merge(failed, self.state)
        self._emit(inner.output.guessed() if len(node.body) > 1 or targets else inner.output)
        if node.subshell:
            return self.state
        self.state = inner.state
        return failed

    def _branch(self, node: tree.Branch) -> None:
        inner, ends = self.nested(), []
        inner.forks += _GUARDED
        for condition, body in node.arms:
            failed = inner.visit(condition)
            inner.either_way(body)
            ends.append(inner.state)
            inner.state = failed
        if node.otherwise:
            inner.either_way(node.otherwise)
        self.state = inner.state
        for state in ends:
            self.state = merge(self.state, state)
        self._emit(unknown(origin=inner.output.origin))

    def _loop(self, node: tree.LoopStatement) -> None:
        inner = self.nested()
        inner.forks += _GUARDED if node.variable else 0
        found = self.shell.words(node.items, inner)
        other = self.shell.other_words(node.items, inner)
        # Numbers that stay together name no file and no flag.
        found += (item for item in other if item.text.strip("0123456789 "))
        items = list(dict.fromkeys(i if i.known else i._replace(many=False) for i in found))
        if len(items) > (MAX_UNROLLED if len(self.walk.exits) < 3 else 1) or not items:
            number = bool(items) and all(item.exact and item.text.isdecimal() for item in items)
            items = [Value("...", False, number=number, origin=origin_of(items))]
        # Go round until nothing new is learned, so that a value from the end of one turn is
        # seen at the start of the next.
        for turn in range(_PASSES + 1):
            if turn == _PASSES:
                inner.state = inner.state.forget().moved([*inner.state.folders, None])
            start = inner.state
            for item in items:
                inner.turn(node, item)
            if inner.state == start:
                break
        self.state = inner.state
        self._emit(unknown(origin=inner.output.origin))

    def turn(self, node: tree.LoopStatement, item: Value) -> None:
        start = self.state
        self.walk.exits.append([start])
        if node.variable:
            self.shell.bind(node.variable, item, self)
        if node.condition:
            self.either_way(node.condition)
            self.walk.exits[-1].append(self.state)
        self.either_way(node.body)
        self._leave()


def _without(
    assignments: tuple[tree.Assignment, ...], before: State, start: State, end: State
) -> State:
    """The state after `NAME=value command`, where the assignments last only for the command."""
    if not assignments:
        return end
    if end is start:
        return before
    variables = {**end.variables, **{a.name: UNKNOWN for a in assignments}}
    if "IFS" not in before.variables and end.variables.get("IFS") is start.variables.get("IFS"):
        variables.pop("IFS", None)
    return end._replace(variables=variables)
