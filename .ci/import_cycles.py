"""Fail on an import cycle between files, also one under TYPE_CHECKING or inside a function."""

import sys
from graphlib import CycleError, TopologicalSorter

import grimp  # It comes with import-linter, whose own contracts compare whole folders.

graph = grimp.build_graph("agentguard", cache_dir=None)
imports = {name: graph.find_modules_directly_imported_by(name) for name in sorted(graph.modules)}
try:
    TopologicalSorter(imports).prepare()
except CycleError as error:
    sys.exit("Import cycle: " + " -> ".join(reversed(error.args[1])))
print(f"No import cycle among {len(imports)} modules.")
