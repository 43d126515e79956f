"""Finds MSVC's toolsets and the environment that each needs, and says what to install when there is none."""

from fatwood.toolchain.windows.advice import install_advice
from fatwood.toolchain.windows.environment import folders_on, probe_toolset, variables
from fatwood.toolchain.windows.paths import ascii_path, temporary_folders
from fatwood.toolchain.windows.stl import oldest_cuda
from fatwood.toolchain.windows.toolsets import Toolset, list_toolsets, path_with_cl, toolset_at

__all__ = [
    "Toolset",
    "ascii_path",
    "folders_on",
    "install_advice",
    "list_toolsets",
    "oldest_cuda",
    "path_with_cl",
    "probe_toolset",
    "temporary_folders",
    "toolset_at",
    "variables",
]
