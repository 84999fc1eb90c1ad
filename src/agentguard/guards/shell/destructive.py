"""The kinds of destructive command. Their ids are stable: policies and audit logs name them."""

from typing import NamedTuple


class DestructiveKind(NamedTuple):
    reason: str
    """Completes a sentence that starts with the command."""
    alternative: str


_BY_HAND = "If this is really meant, ask the user to do it by hand."
_NAME_FILES = "Delete only the files or folders that you mean, by name, inside the workspace."

DESTRUCTIVE = {
    "shell.format_disk": DestructiveKind(
        "erases a disk or file system", "Use an image file inside the workspace."
    ),
    "shell.partition_disk": DestructiveKind(
        "changes how a disk is partitioned", f"List the partitions instead. {_BY_HAND}"
    ),
    "shell.write_device": DestructiveKind(
        "writes straight to a disk or to the kernel", "Write to a file inside the workspace."
    ),
    "shell.boot_config": DestructiveKind("changes how the machine starts", _BY_HAND),
    "shell.registry_delete": DestructiveKind(
        "deletes from the registry", f"Query or export the key instead. {_BY_HAND}"
    ),
    "shell.delete_backups": DestructiveKind(
        "deletes the system's backups or shadow copies", _BY_HAND
    ),
    "shell.fork_bomb": DestructiveKind(
        "starts copies of itself without end", "Start a fixed number of processes."
    ),
    "shell.firewall": DestructiveKind(
        "changes or disables the firewall", f"List the rules instead. {_BY_HAND}"
    ),
    "shell.add_account": DestructiveKind(
        "adds an account or raises its rights", f"Work as the current user. {_BY_HAND}"
    ),
    "shell.delete_root": DestructiveKind("deletes everything on a drive", _NAME_FILES),
    "shell.delete_home": DestructiveKind("deletes a home folder", _NAME_FILES),
    "shell.delete_system": DestructiveKind("deletes a system folder", _NAME_FILES),
    "shell.system_permissions": DestructiveKind(
        "changes the owner or permissions of a whole system folder",
        "Change only the files that you mean, by name.",
    ),
    "shell.kill_by_name": DestructiveKind(
        "kills every process that matches, whoever started it",
        "List the processes first, then stop the one that you started by its id.",
    ),
    "shell.self_approval": DestructiveKind(
        "would let an agent approve its own calls or switch off its guard",
        "Ask the user to run it in their own terminal.",
    ),
    "shell.download_execute": DestructiveKind(
        "runs code straight from the network",
        "Download it to a file, read it, and run it in a separate command.",
    ),
}
