"""Words the command that installs what MSVC lacks.

That command needs an administrator and a licence, so fatwood never runs it.
"""

from __future__ import annotations

from pathlib import Path

from fatwood.model.target import Version, show_version
from fatwood.toolchain.windows.studios import VisualStudio, installer_folder, list_studios

# A workload's recommended parts include the compiler and the Windows SDK that suit that Visual Studio.
_BUILD_TOOLS_WORKLOAD = "Microsoft.VisualStudio.Workload.VCTools"
_IDE_WORKLOAD = "Microsoft.VisualStudio.Workload.NativeDesktop"


def install_advice(toolset: Version | None = None) -> str:
    """Return how to get the C++ tools, or how to add an older toolset such as (14, 29) to the present ones."""
    # Visual Studio 2022 offers every toolset from 14.29 to 14.44.
    studio = next((studio for studio in list_studios() if toolset is None or studio.release[:1] == (17,)), None)
    if toolset is None:
        return _advice("the C++ tools and the Windows SDK", studio, [])
    return _advice(f"the MSVC {show_version(toolset[:2])} toolset", studio, [_component(toolset)])


def repair_advice(root: Path) -> str:
    """Return how to complete the Visual Studio that is installed in `root`."""
    studio = next((studio for studio in list_studios() if studio.root == root), None)
    return _advice("the C++ tools and the Windows SDK", studio, [])


def _component(toolset: Version) -> str:
    minor = toolset[1]
    if minor < 30:
        return "Microsoft.VisualStudio.ComponentGroup.VC.Tools.142.x86.x64"
    return f"Microsoft.VisualStudio.Component.VC.14.{minor}.17.{minor - 30}.x86.x64"


def _advice(label: str, studio: VisualStudio | None, components: list[str]) -> str:
    workload = _IDE_WORKLOAD if studio and not studio.build_tools else _BUILD_TOOLS_WORKLOAD
    options = " ".join(f"--add {name}" for name in (workload, *components)) + " --includeRecommended --passive"
    setup = installer_folder() / "setup.exe"
    if studio and setup.is_file():
        command = f'"{setup}" modify --installPath "{studio.root}" {options}'
        return f"Add {label} to {studio.name}, from an administrator's Command Prompt: {command}"
    options = options.replace(_IDE_WORKLOAD, _BUILD_TOOLS_WORKLOAD)
    command = f'winget install -e --id Microsoft.VisualStudio.2022.BuildTools --override "{options} --wait"'
    return f"Install {label}: {command}"
