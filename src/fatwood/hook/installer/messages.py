"""The messages about keeping the environment's torch, which are the same under pip and under uv."""


def conflict_message(who: str, pin: str, version: str) -> str:
    return (
        f"{who} asks for {pin}, but this environment has torch {version}, which fatwood never replaces. "
        "Take the pin out, or install with --no-deps; to change torch, install it by name first."
    )


def kept_message(version: str) -> str:
    return f"your torch {version} is kept, and the other packages are chosen to fit it. To change torch, install it by name."


def mismatch_message(project: str, version: str, new_version: str) -> str:
    return (
        f"{project} is built against this environment's torch {version}, and the folder gets torch {new_version}: "
        f"add torch=={version} to the command, or install with --no-deps."
    )
