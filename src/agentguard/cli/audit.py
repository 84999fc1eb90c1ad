"""`agentguard audit`: check, read, replay and ship the audit log."""

from __future__ import annotations

import os
import re
import sys
import time
from collections import deque
from dataclasses import asdict
from typing import Any, BinaryIO

import click

from agentguard.audit import formats
from agentguard.audit.chain import to_json
from agentguard.audit.collectors import CollectorOptions, NotDelivered, collector_at
from agentguard.audit.forward import Forwarder, Paused, set_paused
from agentguard.audit.reading import Reader
from agentguard.audit.verify import Report, verify
from agentguard.cli.common.audit_show import (
    filters,
    log_at,
    open_log,
    print_record,
    records,
    selected,
    warn,
)
from agentguard.cli.common.options import Misuse, existing_store, store_option, workspace_option
from agentguard.core.text import printable

_KEY = "AGENTGUARD_AUDIT_KEY"
_AUTHORIZATION = "AGENTGUARD_SIEM_AUTHORIZATION"
_FILE = click.Path(exists=True, dir_okay=False)
_SECONDS = click.FloatRange(0, 3600)

log_argument = click.argument("log")
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON, an object a line.")
format_option = click.option(
    "--format",
    type=click.Choice(list(formats.FORMATS), case_sensitive=False),
    default="ecs",
    show_default=True,
    help="The format of the events: Elastic Common Schema or Common Event Format.",
)
size_option = click.option(
    "--max-size",
    type=click.IntRange(min=formats.MIN_SIZE),
    default=formats.MAX_SIZE,
    show_default=True,
    help="The most bytes in an event. Long values are cut until it fits, and end in `...`. The "
    "default fits rsyslog's 8 KB. The log keeps the values whole.",
)


class _Group(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # Such as from `| head`: click ends quietly.
        except (OSError, ValueError) as error:
            raise Misuse(printable(str(error), keep="\n")) from error


@click.group("audit", cls=_Group)
def command() -> None:
    """Check, read, replay and ship the audit log."""


@command.command("verify")
@log_argument
@click.option(
    "--key-file",
    type=click.File("rb"),
    help="A file that holds the log's key. Or set AGENTGUARD_AUDIT_KEY. With a key, a record "
    "that is not chained with it is a fault.",
)
@click.option(
    "--expect",
    metavar="HASH",
    help="The head hash that an earlier run printed. The log may have grown, but must still "
    "hold it.",
)
@click.option(
    "--start",
    type=click.IntRange(min=1),
    default=1,
    metavar="N",
    help="The number of the first record that must be there, if you have archived older files. "
    "With it, one rotated file can be checked alone.",
)
@json_option
def verify_log(
    log: str, key_file: BinaryIO | None, expect: str | None, start: int, as_json: bool
) -> None:
    """Check the chain of LOG and its rotated files. Exits 1 if it is broken."""
    open_log(log, even_if_damaged=True)
    if expect is not None and not re.fullmatch("[0-9a-f]{64}", expect := expect.strip().lower()):
        raise Misuse("--expect takes the 64 hex digits that `audit verify` printed as the head.")
    key = key_file.read() if key_file else os.environ.get(_KEY)
    report = verify(log, key=key, expect=expect, start=start)
    if not os.path.exists(log):
        warn(f"{log} itself is missing, so only its rotated files were checked.")
    if as_json:
        click.echo(to_json({"valid": not report.fault, **asdict(report)}))
    else:
        for line in _describe(report):
            click.echo(printable(line))
    sys.exit(1 if report.fault else 0)


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def _describe(report: Report) -> list[str]:
    span = f"{_count(report.records, 'record')} ({report.first} to {report.last})"
    if report.fault:
        return [f"BROKEN: {report.message}"] + [f"Valid before it: {span}."] * bool(report.records)
    lines = [f"Valid: {span}." if report.records else "Valid, but the log is empty."]
    if report.mended:
        lines.append(f"Lines torn by a writer that died, and recorded as such: {report.mended}.")
    if report.torn:
        lines.append(f"The last line is torn ({report.torn} bytes): its writer did not finish.")
    return [*lines, f"Head: {report.head}"]


@command.command()
@log_argument
@filters
@json_option
def show(log: str, as_json: bool, **chosen: Any) -> None:
    """Print the records of LOG and its rotated files."""
    for record in selected(records(open_log(log)), **chosen):
        print_record(record, as_json=as_json)


@command.command()
@log_argument
@click.option(
    "-n",
    "--lines",
    type=click.IntRange(min=0),
    default=10,
    show_default=True,
    help="How many records to print.",
)
@click.option("-f", "--follow", is_flag=True, help="Go on printing records as they come.")
@filters
@json_option
def tail(log: str, lines: int, follow: bool, as_json: bool, **chosen: Any) -> None:
    """Print the last records of LOG."""
    open_log(log)
    # Most tails lie in the last few records, and a log may have millions.
    back = 1 << 20
    while True:
        reader = Reader(log)
        skipped = reader.skip_to_last(back)
        last = deque(selected(records(reader, following=follow), **chosen), maxlen=lines)
        if len(last) == lines or not skipped:
            break
        back *= 64
    for record in last:
        print_record(record, as_json=as_json)
    while follow:
        time.sleep(0.2)
        for record in selected(records(reader, following=True), **chosen):
            print_record(record, as_json=as_json)


@command.command()
@log_argument
@click.option("--policy", metavar="FILE", required=True, help="The policy to try.")
@workspace_option
@filters
@json_option
def replay(log: str, policy: str, workspace: str | None, as_json: bool, **chosen: Any) -> None:
    """List the calls in LOG whose verdict would change. Exits 1 if there are any."""
    from agentguard.cli.common.audit_replay import print_changes

    found = ((each, any(selected(iter([each]), **chosen))) for each in records(open_log(log)))
    sys.exit(1 if print_changes(found, log, policy, workspace, as_json=as_json) else 0)


@command.command()
@log_argument
@format_option
@size_option
@filters
def export(log: str, format: str, max_size: int, **chosen: Any) -> None:
    """Print LOG for a SIEM, an event a line, as `forward` sends it."""
    output = sys.stdout.buffer
    for record in selected(records(open_log(log)), **chosen):
        output.write(formats.export(record, format, max_size=max_size) + b"\n")
    output.flush()


@command.command()
@log_argument
@click.option(
    "--to",
    metavar="URL",
    required=True,
    help="The collector's address, which starts with tcp://, tls://, http:// or https://.",
)
@format_option
@size_option
@store_option
@click.option(
    "--once",
    is_flag=True,
    help="Send what is there, and exit with 0 if it was sent, 1 if the collector failed, or 3 "
    "if forwarding is paused.",
)
@click.option(
    "--name",
    help="A name for the cursor, so that it outlives a change of address. By default, the "
    "cursor goes by the collector's address.",
)
@click.option(
    "--batch",
    type=click.IntRange(min=1),
    help="How many events to send at a time. The default is 20000 for syslog and 500 for HTTP.",
)
@click.option(
    "--settle",
    type=_SECONDS,
    default=2,
    show_default=True,
    help="The seconds that a syslog collector must stay up after reading a batch.",
)
@click.option(
    "--timeout",
    type=click.FloatRange(0, 3600, min_open=True),
    default=30,
    show_default=True,
    help="The seconds to wait for a collector that is silent.",
)
@click.option(
    "--framing",
    type=click.Choice(["lines", "octets"]),
    help="How syslog messages are separated. The default is lines for tcp, and octet counts "
    "for tls.",
)
@click.option(
    "--ca",
    type=_FILE,
    help="Trust the certificates in this PEM file, in place of the system's. The server's "
    "certificate is always checked.",
)
@click.option(
    "--certificate", type=_FILE, help="A PEM file that holds a client certificate and its key."
)
@click.option(
    "--authorization-file",
    type=click.File(encoding="utf-8-sig"),
    help="A file that holds the value of the HTTP Authorization header. Or set "
    "AGENTGUARD_SIEM_AUTHORIZATION. It is refused over http://, except to loopback.",
)
def forward(
    log: str, to: str, store: str | None, once: bool, name: str | None, **options: Any
) -> None:
    """Send LOG to a collector, at least once, from where the last run left off.

    With --store, it obeys `agentguard audit pause`. A store's file must exist already.
    """
    if once:
        open_log(log)
    elif not log_at(log).exists():
        warn(f"Waiting for {log}, which does not exist yet.")
    batch, file = options.pop("batch"), options.pop("authorization_file")
    inherited = os.environ.get(_AUTHORIZATION, "") if to.lower().startswith("http") else ""
    authorization = (file.read() if file else inherited).strip()
    collector = collector_at(to, CollectorOptions(authorization=authorization, **options))
    central = existing_store(store) if store else None
    forwarder = Forwarder(log, collector, name=name, batch=batch, store=central, say=warn)
    try:
        forwarder.run(once=once)
    except Paused as pause:
        warn(str(pause))
        sys.exit(3)
    except NotDelivered as error:
        warn(f"Not sent, and still queued: {error}")
        warn(f"If the address is wrong, delete {forwarder.cursor_file}: it holds rotation back.")
        sys.exit(1)
    finally:
        click.echo(f"Sent {_count(forwarder.sent, 'event')}.")


@command.command()
@store_option
@click.option("--reason", default="", help="Why forwarding is paused. Each forwarder shows it.")
def pause(store: str | None, reason: str) -> None:
    """Pause every forwarder that uses this store. Events stay queued."""
    set_paused(existing_store(store), True, reason=reason)
    click.echo("Export is paused. Events stay queued until `agentguard audit resume`.")


@command.command()
@store_option
def resume(store: str | None) -> None:
    """Let the forwarders that use this store send again."""
    set_paused(existing_store(store), False)
    click.echo("Export is on.")
