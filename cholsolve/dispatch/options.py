"""Reads flags, and the options that choose among a few strings."""

from collections.abc import Mapping
from typing import TypeVar

_Value = TypeVar("_Value")

# LAPACK's words for True and for False. A word's initial means the same.
_WORDS = {
    "upper": ("upper", "lower"),
    "unit_diagonal": ("unit", "non-unit"),
    "left": ("left", "right"),
}
_TRANSPOSES = {"N": False, "T": True, "C": True}


def flag(name: str, value: object) -> bool:
    if not isinstance(value, str) or value.lower() in ("", "true", "yes"):
        return bool(value)
    words: tuple[str, ...] = _WORDS.get(name, ())
    for word in words:
        if value.lower() in (word, word[0]):
            return word == words[0]
    others = "".join(f", or {word[0].upper()!r} for {word}" for word in words)
    raise ValueError(f"{name} must be True or False{others}, not {value!r}")


def choose(name: str, value: object, meanings: Mapping[str, _Value]) -> _Value:
    if not isinstance(value, str) or value not in meanings:
        *first, last = map(repr, meanings)
        raise ValueError(f"{name} must be {', '.join(first)} or {last}, not {value!r}")
    return meanings[value]


def transposes(name: str, trans: str) -> bool:
    return choose(name, trans, _TRANSPOSES)
