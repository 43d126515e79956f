"""Words the message for when no toolchain can be had: all that was tried, the cause, and the next step."""

from __future__ import annotations

from fatwood.model.target import Target, show_version
from fatwood.toolchain import store
from fatwood.toolchain.candidate import describe
from fatwood.toolchain.probe_cache import FileWatch
from fatwood.toolchain.select import offers, report
from fatwood.toolchain.select.choose import suitable_toolkits
from fatwood.toolchain.select.decision import Decision, decide
from fatwood.util import settings


def without_cuda(target: Target) -> str:
    """Return the message for a build that has CUDA code when torch has no CUDA."""
    kind = "a ROCm" if target.torch.rocm else "a CPU-only"
    return (
        f"This extension has CUDA code, and torch {target.torch.version} is {kind} build.\n"
        "Install a CUDA build of torch (pytorch.org has the command), or build the project without its CUDA part."
    )


def why_install(decision: Decision) -> str:
    """Return why the first download of a decision is needed."""
    kind, name = ("toolkit", "CUDA toolkit") if decision.downloads[0].name == "cuda" else ("compiler", "C++ compiler")
    unfit = next((row for row in report.rows(decision) if row.kind == kind and row.name and row.problems), None)
    if unfit is None:
        return f"no working {name} was found"
    return f"{unfit.name} does not fit: {unfit.problems[0].reason}"


def explain(decision: Decision, failure: str | None) -> str:
    """Return the whole message. The cause and the next step come last, since pip and uv show little but the end."""
    lines = [f"No toolchain here fits {decision.constraints.torch}."]
    lines += [f"  {row.title}: {row.verdict}" for row in report.rows(decision)]
    if decision.constraints.requirements.cuda and not decision.toolkits:
        lines.append("  No CUDA toolkit was found.")
    if not decision.compilers:
        lines.append("  No C++ compiler was found.")
    lines += [failure] if failure else next_step(decision)
    return "\n".join(lines)


def next_step(decision: Decision) -> list[str]:
    """Return the lines that tell the user how to get a toolchain that fits."""
    requirements = decision.constraints.requirements
    target = requirements.target
    online = decide(requirements, FileWatch(), lambda package: True) if settings.OFFLINE.get() else decision
    if online.downloads:
        label = " and ".join(map(describe, online.downloads))
        return [
            f"fatwood would install {label}, but FATWOOD_OFFLINE is set.",
            f"Unset it, or run `fatwood toolchain install {' '.join(map(str, online.downloads))}` "
            "with the same FATWOOD_CACHE_DIR on a machine that is online.",
        ]
    if decision.lacking:
        return [f"Missing: {', '.join(map(describe, decision.lacking))}. Install that with your package manager."]
    if any(map(_is_broken_in_store, report.rows(decision))):
        return ["What fatwood installed does not run. Set FATWOOD_CACHE_DIR to a folder where programs may be run."]
    if requirements.cuda and not suitable_toolkits(
        [*decision.toolkits, *offers.toolkit_offers(target)], decision.constraints
    ):
        return _toolkit_instructions(target)
    if target.python.windows:
        from fatwood.toolchain import windows

        return [windows.install_advice()]
    return ["Install a g++ within those limits with your package manager, and name it in CXX."]


def _is_broken_in_store(row: report.Row) -> bool:
    return bool(row.refusal) and not row.name and not row.named and store.holds(row.place)


def _toolkit_instructions(target: Target) -> list[str]:
    release = (target.torch.cuda or ())[:2]
    version = show_version(release)
    if target.python.windows:
        steps = ["run it, choose Custom, and leave out the driver. fatwood finds the toolkit by itself."]
    else:
        steps = [
            f"`sh cuda_{version}.*_linux.run --silent --toolkit --override --toolkitpath=$HOME/cuda-{version}`.",
            "That needs no root and leaves the driver alone, and fatwood finds the folder by itself.",
        ]
    installer = "installer" if target.python.windows else "runfile"
    return [
        f"fatwood can't install CUDA {version} for {target.python.platform}. Any {release[0]}.x toolkit will do.",
        f"Download the {version} {installer} from https://developer.nvidia.com/cuda-toolkit-archive, then",
        *steps,
    ]
