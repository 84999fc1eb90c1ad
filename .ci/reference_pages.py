"""Write the manual's pages on policy keys and commands, from the schema and the help.

They are committed, so that they can be read as plain Markdown. A test fails if they are stale.
"""

import inspect
import json
import re
import textwrap
from pathlib import Path

import click

from agentguard import Policy
from agentguard.cli import main

FOLDER = Path(__file__).parents[1] / "docs" / "reference"
NOTICE = "<!-- Generated from {}. Edit that, then run `nox -s docs`. -->"
TYPES = {"string": "text", "boolean": "true or false", "integer": "whole number"}

# The page that explains what each table or command is for.
TOPICS = {
    "paths": "paths.md",
    "network": "network.md",
    "shell": "shell.md",
    "tools": "tools.md",
    "rules": "policy.md",
    "approval": "approvals.md",
    "approvals": "approvals.md",
    "agents": "sessions.md",
    "secrets": "secrets.md",
    "confine": "confinement.md",
    "exec": "confinement.md",
    "undo": "undo.md",
    "audit": "audit.md",
    "panel": "panel.md",
    "run": "runner.md",
    "serve": "channel.md",
    "stop": "stopping.md",
    "test": "policy-tests.md",
    "sanitize": "sanitizer.md",
    "flow": "prompt-injection.md#the-flow-rule",
    "limits": "services.md#limits",
    "browser": "browser.md",
    "workbench": "browser.md",
    "mcp": "mcp-proxy.md",
    "hook": "hooks.md",
}


def see_also(name):
    return [f"See the [explanation and examples]({TOPICS[name]})."] if name in TOPICS else []


def table(heads, rows):
    lines = [heads, ["---"] * len(heads), *rows]
    return "\n".join("| " + " | ".join(cells) + " |" for cells in lines)


def kind_of(key):
    if "anyOf" in key:
        return " or ".join(kind_of(each) for each in key["anyOf"] if each.get("type") != "null")
    if values := key.get("enum") or ("const" in key and [key["const"]]):
        return ", ".join(f"`{value}`" for value in values)
    if key.get("type") == "array":
        return f"list of {kind_of(key['items'])}" if key["items"] else "list"
    if key.get("format") == "date-time":
        return "date or time"
    return "table" if key["type"] == "object" else TYPES.get(key["type"], key["type"])


def subtable(name, key):
    """The heading that a nested table has in TOML, and its model. None for a plain key."""
    named = next(iter(key.get("patternProperties", {}).values()), key.get("additionalProperties"))
    forms = (
        ("[{}]", name, key),
        ("[[{}]]", name, key.get("items")),
        ("[{}]", f"{name}.NAME", named),
    )
    for brackets, path, inner in forms:
        if isinstance(inner, dict) and "$ref" in inner:
            return brackets.format(path), inner["$ref"].rpartition("/")[2]
    return None


def key_sections(heading, about, model, models, seen):
    path, rows, nested = heading.strip("`[]") if "[" in heading else "", [], []
    for name, key in model["properties"].items():
        if found := subtable(f"{path}.{name}".lstrip("."), key):
            nested.append((*found, key.get("description")))
            continue
        meaning, default = key["description"], key.get("default")
        shown = "required" if name in model.get("required", ()) else ""
        if isinstance(default, list) and len(default) > 3:
            meaning += f" The default is {', '.join(f'`{each}`' for each in default)}."
        elif default not in (None, [], {}):
            shown = f"`{json.dumps(default)}`"
        rows.append([f"`{name}`", kind_of(key), shown, meaning])
    yield from (f"## {heading}", about, *see_also(path.removesuffix(".NAME")))
    yield table(["Key", "Value", "Default", "Meaning"], rows)
    for title, inner, description in nested:
        if inner in seen:
            yield from (f"## `{title}`", f"The keys are those of `{seen[inner]}`.")
            continue
        seen[inner] = title
        about = description or models[inner]["description"]
        yield from key_sections(f"`{title}`", about, models[inner], models, seen)


def policy_keys():
    schema = Policy.model_json_schema()
    yield from ("# Policy keys", NOTICE.format("the descriptions in src/agentguard/policy/schema"))
    yield (
        "This page lists every key that a policy can have. The keys are the same in TOML, in JSON\n"
        "and as keywords of `Policy(...)`. Where a key takes a list, a single string counts as a\n"
        "list of one. [The policy](policy.md) explains how the keys decide a call."
    )
    about = "In a TOML file, these keys must come before the first table."
    yield from key_sections("Top-level keys", about, schema, schema["$defs"], {})


def as_markdown(help):
    """Flags, addresses and the like become code, so that Markdown leaves them as they are."""
    starts = r"--?[a-z]|<|\$\{|~/|\w+://|AGENTGUARD_"
    literal = rf"`[^`]*`|(\{{.*?\}}\}}|(?<![\w-])(?:{starts})\S*?)(?=[.,:]?(?:\s|$))"
    text = " ".join(help.replace("\b", "").split())
    return re.sub(literal, lambda found: f"`{found[1]}`" if found[1] else found[0], text)


def option_row(option, context):
    flags = ", ".join(option.opts + option.secondary_opts)
    meaning, extra = as_markdown(option.help), option.get_help_extra(context)
    value = "" if option.is_flag else option.make_metavar(context).removesuffix(" RANGE")
    if "|" in value:  # A bar would end the cell.
        value = " or ".join(value.strip("[]").split("|"))
    if "default" in extra:
        meaning += f" The default is `{extra['default']}`."
    if option.envvar:
        meaning += f" Or set `{option.envvar}`."
    if option.required:
        meaning += " It is required."
    return [f"`{f'{flags} {value}'.strip()}`", meaning]


def command_sections(group, parent):
    for name in group.list_commands(parent):
        command = group.get_command(parent, name)
        if command.hidden:
            continue
        context = click.Context(command, parent, name)
        yield f"{'###' if parent.parent else '##'} `{context.command_path}`"
        usage = " ".join([context.command_path, *command.collect_usage_pieces(context)])
        yield f"```text\n{usage}\n```"
        for paragraph in inspect.cleandoc(command.help).split("\n\n"):
            yield textwrap.fill(as_markdown(paragraph), 100, break_on_hyphens=False)
        yield from [] if parent.parent else see_also(name)
        if options := [p for p in command.params if isinstance(p, click.Option) and not p.hidden]:
            yield table(["Option", "Meaning"], [option_row(each, context) for each in options])
        if isinstance(command, click.Group):
            yield from command_sections(command, context)


def commands():
    yield from ("# Commands", NOTICE.format("the help texts in src/agentguard/cli"))
    yield "This page lists every command with its options, as `agentguard COMMAND --help` does."
    yield from command_sections(main, click.Context(main, info_name="agentguard"))


def pages():
    made = {"policy-keys.md": policy_keys(), "commands.md": commands()}
    return {FOLDER / name: "\n\n".join(parts) + "\n" for name, parts in made.items()}


if __name__ == "__main__":
    for page, text in pages().items():
        page.write_text(text, "utf-8")
