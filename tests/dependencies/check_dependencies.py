"""Checks the C++ includes of the source directories against dependencies.txt.

Usage: check_dependencies.py CHECKOUT. It also fails if modules include each other in a cycle. A
module is a header together with the source file of the same name.
"""

from __future__ import annotations

import graphlib
import re
import sys
from pathlib import Path

SOURCE_ROOTS = ["core", "protos", "server", "client"]
PUBLIC_INCLUDE_DIRECTORY = Path("client/cpp/include/allot")
INCLUDE = re.compile(r'^#include "allot/(.+(?<!\.pb)\.h)"', re.MULTILINE)


def read_allowed_dependencies(file: Path) -> dict[Path, set[Path]]:
    """Returns the directories that each directory may include, including indirect ones."""
    allowed: dict[Path, set[Path]] = {}
    for line in file.read_text().splitlines():
        directory, _, dependencies = line.partition("#")[0].partition(":")
        if not directory.strip():
            continue
        reachable = {Path(directory)}
        for dependency in map(Path, dependencies.split()):
            if dependency not in allowed:
                sys.exit(f"{file}: {directory} depends on {dependency}, which is not listed above")
            reachable |= allowed[dependency]
        allowed[Path(directory)] = reachable
    return allowed


def read_includes(checkout: Path) -> dict[Path, set[Path]]:
    """Returns the project headers that each C++ file includes, relative to `checkout`."""
    includes: dict[Path, set[Path]] = {}
    for root in SOURCE_ROOTS:
        for file in sorted([*(checkout / root).rglob("*.h"), *(checkout / root).rglob("*.cc")]):
            if "node_modules" not in file.parts:
                includes[file.relative_to(checkout)] = {
                    Path(name) if (checkout / name).exists() else PUBLIC_INCLUDE_DIRECTORY / name
                    for name in INCLUDE.findall(file.read_text())
                }
    return includes


def find_violations(includes: dict[Path, set[Path]], allowed: dict[Path, set[Path]]) -> list[str]:
    def find_directory(file: Path) -> Path | None:
        return next((parent for parent in file.parents if parent in allowed), None)

    violations = []
    module_graph: dict[Path, set[Path]] = {}
    for file, headers in includes.items():
        directory = find_directory(file)
        if directory is None:
            violations.append(f"{file} is in no directory that dependencies.txt lists")
            continue
        violations += [
            f"{file} includes {header}, but {directory} may not use {find_directory(header)}"
            for header in sorted(headers)
            if find_directory(header) not in allowed[directory]
        ]
        module = file.with_suffix("")
        used_modules = {header.with_suffix("") for header in headers} - {module}
        module_graph.setdefault(module, set()).update(used_modules)
    try:
        graphlib.TopologicalSorter(module_graph).prepare()
    except graphlib.CycleError as cycle:
        violations.append("include cycle: " + " -> ".join(map(str, reversed(cycle.args[1]))))
    return violations


def main() -> None:
    includes = read_includes(Path(sys.argv[1]))
    if not includes:
        sys.exit(f"{sys.argv[1]} has no C++ sources")
    allowed = read_allowed_dependencies(Path(__file__).with_name("dependencies.txt"))
    sys.exit("\n".join(find_violations(includes, allowed)) or None)


if __name__ == "__main__":
    main()
