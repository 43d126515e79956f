"""These functions damage a log as it is damaged on its way from a terminal to a bug report."""

import re
import textwrap


def _each_line(change):
    return lambda text: "".join(f"{change(line)}\n" for line in text.splitlines())


def _cut_at(width):
    return _each_line(lambda line: "\n".join(line[start : start + width] for start in range(0, len(line), width)))


def _markdown(text):
    text = re.sub(r"__([^\s_]\S*?)__", r"\1", text)
    text = re.sub(r"</?[A-Za-z][^<>\n]*>", "", text)
    return re.sub(r"\\([\\_*.\[\]])", r"\1", re.sub(r"(?m)^ +", "", text))


def _prose(text):
    opening = "Hi! I get an error when I follow the README, on CUDA 11 and gcc 9. It failed twice:\n\n```\n"
    return f"{opening}{text}```\n\nI tried to reinstall ninja and torch, but the error is the same. Thanks!\n"


MANGLINGS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "joined": lambda text: " ".join(text.split()),
    "double-spaced": lambda text: text.replace("\n", "\n\n"),
    "cut at 80": _cut_at(80),
    "cut at 117": _cut_at(117),
    "wrapped at spaces": _each_line(lambda line: textwrap.fill(line, 100, break_on_hyphens=False)),
    "markdown": _markdown,
    "quoted": _each_line(lambda line: f"> {line}"),
    "html": lambda text: text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;").replace('"', "&quot;"),
    "pip": _each_line(lambda line: f"      {line}"),
    "docker": _each_line(lambda line: f"#12 41.07 {line}"),
    "rank": _each_line(lambda line: f"[rank3]: {line}"),
    "ci": _each_line(lambda line: f"2025-02-03T10:11:12.1234567Z {line}"),
    "slurm": _each_line(lambda line: f" 3: {line}"),
    "docker, joined": lambda text: " ".join(f"#12 41.07 {line}" for line in text.splitlines()),
    "rank, cut at 100": lambda text: _cut_at(100)("".join(f"[rank3]: {line}\n" for line in text.splitlines())),
    "colours": lambda text: re.sub(r"(error|FAILED|warning):", "\x1b[01;31m\x1b[K\\1:\x1b[m\x1b[K", text),
    "colours without escapes": lambda text: re.sub(r"(error|FAILED):", "\ufffd[1;31m\\1:\ufffd[0m", text),
    "garbled": lambda text: re.sub("[‘’]", lambda quote: quote[0].encode().decode("cp1252"), text),
    "prose": _prose,
}
