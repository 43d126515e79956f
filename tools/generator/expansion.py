"""Fills in a fragment's templates with random names, types and numbers."""

from __future__ import annotations

import random
import re
import textwrap

_PLACEHOLDER = re.compile(r"\$(?:\{(\w+)\}|(\d|[A-Za-z]\w*))")
_CHOICE = re.compile(r"`([^`]*)`")
# A tool that guesses from names might take these words for torch's, for pybind11's or for those of a registration.
_STEMS = ("py", "tensor", "torch", "at", "register", "module", "launch", "kernel", "device", "host", "check", "op", "x")
_LOCALS = ("py", "Tensor", "torch", "pybind11", "inside", "m", "cub", "thrust", "state", "c10")
_INTEGERS = ("int", "long", "short", "unsigned", "int64_t")


class Expansion:
    """An expansion fills in the templates of one fragment, and gives a placeholder the same name in all of them.

    `tag` makes the names unique within the program.
    """

    def __init__(self, rng: random.Random, tag: str, cuda: bool, qualifier: str) -> None:
        self._rng = rng
        self._tag = tag
        both = ("__host__ __device__ inline", "inline C10_HOST_DEVICE", "__device__ __host__ __forceinline__")
        self._words = {str(index): str(n) for index, n in enumerate(rng.sample(range(2, 60), 9), start=1)}
        self._words |= {
            "INT": rng.choice(_INTEGERS),
            "REAL": rng.choice(("float", "double")),
            "LOCAL": rng.choice(_LOCALS),
            "HD": rng.choice(both if cuda else ("inline", "inline C10_HOST_DEVICE")),
            "Q": qualifier,
        }

    def __call__(self, template: str) -> str:
        text = textwrap.dedent(template).strip("\n")
        text = _CHOICE.sub(lambda choice: self._rng.choice(choice[1].split("|")), text)
        return _PLACEHOLDER.sub(lambda word: self._word(word[1] or word[2]), text)

    def _word(self, word: str) -> str:
        if word not in self._words:
            name = f"{self._rng.choice(_STEMS)}_{word.lower()}{len(self._words)}_{self._tag}"
            if word.isupper():
                name = name.upper()
            elif word[0].isupper():
                name = name.capitalize()
            self._words[word] = name
        return self._words[word]
