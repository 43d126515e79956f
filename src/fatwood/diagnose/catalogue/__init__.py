"""Every fault that fatwood knows: how it shows, its cause, its fix, and its remedy where there is one.

To add one, add an entry to the module of its topic and a sample to tests/diagnose/samples, then run tools/faults_page.py.
"""

from __future__ import annotations

from collections.abc import Sequence

from fatwood.diagnose.catalogue import (
    building,
    compilers,
    general,
    gpus,
    linking,
    loading,
    msvc_setup,
    msvc_sources,
    packaging,
    sources,
    toolkit,
    warps,
)
from fatwood.diagnose.finding import Evidence, Finding

TOPICS = {
    "Python packaging": packaging.FAULTS,
    "The CUDA toolkit": toolkit.FAULTS,
    "GPU architectures": gpus.FAULTS,
    "The host compiler on Linux": compilers.FAULTS,
    "Visual Studio": msvc_setup.FAULTS,
    "Running the build": building.FAULTS,
    "Sources written for an older torch or CUDA": (*sources.FAULTS, *warps.FAULTS),
    "Sources that fail only on Windows": msvc_sources.FAULTS,
    "Linking": linking.FAULTS,
    "Importing the module": loading.FAULTS,
    "Everything else": general.FAULTS,
}
FAULTS = {fault.key: fault for faults in TOPICS.values() for fault in faults}


def finding(key: str, /, evidence: Sequence[Evidence] = (), **facts: str) -> Finding:
    """An entry's finding, with the given facts in its text. Any fact may be left out."""
    return FAULTS[key].finding([lambda name: facts.get(name, "")], evidence)
