"""The environment variables that choose among values. An empty one counts as not set."""

import os


def choice(name: str, default: str, *others: str) -> str:
    value = os.environ.get(name) or default
    if value != default and value not in others:
        *first, last = default, *others
        raise ValueError(f"{name} must be {', '.join(first)} or {last}, not {value!r}")
    return value


def number(name: str, default: int, allowed: range, *, prefix: str = "") -> int:
    value = os.environ.get(name) or str(default)
    digits = value.removeprefix(prefix)
    if not digits.isdecimal() or int(digits) not in allowed:
        raise ValueError(
            f"{name} must be a whole number from {allowed[0]} to {allowed[-1]}, not {value!r}"
        )
    return int(digits)
