"""Writes docs/repairs.md from the rules, or prints it when given `-`."""

import sys
import textwrap
from pathlib import Path

from fatwood.faults.catalogue import TOPICS
from fatwood.repair import warp
from fatwood.repair.rules import RULES

INTRODUCTION = """\
# Repairs

<!-- Made by tools/repairs_page.py from the rules in src/fatwood/repair. -->

fatwood changes what a stale project hands to the compiler: its flags, a header that is read first, or a copy of a
source. The project's files stay as they are, and errors point at their lines. The build shows each repair:

```text
fatwood: building _ext (CUDA 13.0, g++ 12.2, sm_90)
  repaired  3 files: what it uses of TH and THC is supplied, 39 places
```

A name is repaired only where the headers of the torch and the toolkit at hand lack it. Comments, strings and `#if`
branches that this build can't take are left out. `FATWOOD_REPAIR=0` shows the repairs without making them.
[projects.md](projects.md) has results for real projects. [patch.md](patch.md) shows how to send repairs upstream.

## Architectures and the host compiler

- An architecture that this nvcc can't build is dropped, from the flags or from `TORCH_CUDA_ARCH_LIST`. If the list
  then has no PTX, it gets that of its newest entry.
- A GPU that would be left without code gets its own, or PTX if it is newer than the toolkit.
- With no GPU and no list, the build covers each family from 7.0 that torch itself serves.
- A `-ccbin` that is missing, or that doesn't fit the toolkit, gives way to a compiler that does.
"""
AFTER_FAILURE = """\
## After a step fails

The log is matched against the [known faults](faults.md). These have a remedy, which is tried once before the build
gives up. For a missing system header, the failure names the package and the command that installs it.
"""


def page():
    parts = [INTRODUCTION]
    for rule in RULES:
        description = textwrap.fill(rule.description, 120, break_long_words=False, break_on_hyphens=False)
        parts.append(f"## {rule.title}\n\n{description}\n")
    parts.append(f"## {warp.TITLE}\n\n{warp.DESCRIPTION}\n")
    remedied = (fault for faults in TOPICS.values() for fault in faults if fault.remedy)
    rows = dict.fromkeys(f"| [{fault.id}](faults.md#{fault.id}) | It {fault.automatic} |\n" for fault in remedied)
    return "\n".join([*parts, AFTER_FAILURE, "".join(["| Fault | What fatwood does |\n|---|---|\n", *rows])])


if __name__ == "__main__":
    if sys.argv[1:] == ["-"]:
        sys.stdout.buffer.write(page().encode())
    else:
        (Path(__file__).parent.parent / "docs" / "repairs.md").write_bytes(page().encode())
