"""Turns PTX text into the interpreter's instructions."""

import functools
import re
from dataclasses import dataclass, field
from pathlib import PurePath

import numpy as np
from numpy.typing import NDArray

from cholsolve.emulator.library import (
    INSTRUCTION_HEAD,
    INSTRUCTION_OPERANDS,
    EmulatorError,
    interpreter,
)
from cholsolve.runtime.compiler import ptx_parameters

# In the order of Special in machine.h. The rest stay 0: blocks are one-dimensional, and a
# deadlock is detected without the timer.
_SPECIALS = ("%tid.x", "%ctaid.x", "%tid.y", "%globaltimer")
_ANY_WIDTH = {"add", "sub", "mul.lo", "mad.lo", "neg", "and", "or", "xor", "not", "shl", "bfi"}
_STATEMENT = re.compile(r"(?:@(!?)(%\w+)\s+)?([a-z][\w.:]*)\s*(.*)")
_RESULTS = re.compile(r"(\{.*?\}|[^\[,]+)\s*,")  # The first of several operands, if no address.
# A poll of mail names its round in a comment (core/ptx.cuh), which becomes its last operand.
_POLL = re.compile(r"ld\.(relaxed.*); // round (\S+)")


@dataclass
class _Statement:
    opcode: str
    operands: list[str]
    place: str
    guard: str | None
    negated: bool
    offset: int = 0
    target: str | None = None
    results: int = 0  # How many of the first operands it writes.

    @functools.cached_property
    def registers(self) -> list[str]:
        """Those that it writes, and then those that it reads."""
        names = self.operands if self.guard is None else [*self.operands, self.guard]
        return [name for name in names if name[0] == "%" and name not in _SPECIALS]


@dataclass(frozen=True)
class Program:
    code: NDArray[np.int32]
    constants: NDArray[np.uint64]
    unset: NDArray[np.uint32]  # The registers that may be read before they are written.
    register_count: int
    parameters: list[int]  # Sizes in bytes. Each starts at a multiple of 16.
    pointers: list[int]  # Where in them an address starts.
    opcodes: list[str] = field(repr=False)
    places: list[str] = field(repr=False)  # File and line, for each instruction.


@functools.cache
def _canonical(opcode: str) -> str:
    """The interpreter's name for an opcode: what makes no difference to it is dropped."""
    opcode = re.sub(r"\.(rn|uni)\b", "", re.sub(r"\.b(\d+)\b", r".u\1", opcode))
    stem, _, last = opcode.rpartition(".")
    if stem in ("mov", "cvta.to.global"):
        return "mov"
    if stem == "selp" or (stem in _ANY_WIDTH and last[0] != "f"):
        return stem
    if stem.startswith(("ld.", "st.")):
        return f"{stem}.{last.replace('f', 'u').replace('s64', 'u64')}"
    if integers := re.fullmatch(r"cvt\.([us]\d+)\.([us]\d+)", opcode):
        return "extend." + min(integers.groups(), key=lambda name: int(name[1:]))
    return opcode


def _statement(text: str, place: str) -> _Statement:
    parts = _STATEMENT.fullmatch(text)
    if parts is None:
        raise EmulatorError(f"{place}: cannot read the PTX statement {text!r}")
    negated, guard, opcode, rest = parts.groups()
    result = _Statement(_canonical(opcode), [], place, guard, bool(negated))
    if result.opcode == "bra":
        result.target = rest
        return result
    if result.opcode == "mov" and "{" in rest:
        in_halves = ("unpack" if rest[0] == "{" else "pack") + opcode.removeprefix("mov")
        result.opcode = in_halves if rest.count(",") == 2 else opcode
    if result.opcode.startswith("shfl") and "|" not in rest:
        rest = rest.replace(",", "|_,", 1)
    if offset := re.search(r"\+(-?\d+)\]", rest):
        result.offset, rest = int(offset[1]), rest.replace(offset[0], "]")
    result.operands = [
        "%_" if name == "_" else name for name in re.findall(r"[^\s,|{}\[\]]+", rest)
    ]
    if results := _RESULTS.match(rest):
        result.results = 1 + results[1].count(",") + results[1].count("|")
    return result


def _parse(ptx: str) -> tuple[list[_Statement], dict[str, int]]:
    """The kernel's statements, and the statement that each label stands before."""
    files = {n: PurePath(name).name for n, name in re.findall(r'\.file\s+(\d+) "(.*?)"', ptx)}
    body = re.search(r"\.entry.*?^\{\n(.*?)^\}", ptx, re.S | re.M)
    if body is None:
        raise EmulatorError("the PTX holds no kernel")
    statements: list[_Statement] = []
    labels: dict[str, int] = {}
    scoped: dict[str, str] = {}  # Registers declared inside braces may shadow others.
    places: dict[tuple[str, ...], str] = {}
    place = "?"
    for raw in body[1].splitlines():
        line = _POLL.sub(r"poll.\1, \2", raw).partition("//")[0].strip().rstrip(";")
        if line.startswith(".loc\t") or line.startswith(".loc "):
            here, *callers = re.findall(r"(?:\.loc|inlined_at)\s+(\d+) (\d+) (\d+)", line)
            place = f"{files[here[0]]}:{here[1]}"
            place += "".join(f" from {places[caller]}" for caller in callers if caller in places)
            places[here] = place
        elif line == "}":
            scoped.clear()
        elif line.startswith(".reg") and "<" not in line:
            name = line.split()[-1]
            scoped[name] = f"%_{name}_{len(statements)}"
        elif line.endswith(":"):
            labels[line[:-1]] = len(statements)
        elif line and line[0] not in ".{" and not line.startswith("pmevent"):  # For a profiler.
            statement = _statement(line, place)
            statement.operands = [scoped.get(name, name) for name in statement.operands]
            statements.append(statement)
    return statements, labels


def _unset(statements: list[_Statement], labels: dict[str, int]) -> set[str]:
    """The registers that some path reads before it writes them: those that are live at entry."""
    live_at: dict[int, set[str]] = {index: set() for index in (0, *labels.values())}
    settled = False
    while not settled:
        settled = True
        live: set[str] = set()
        for index in reversed(range(len(statements))):
            s = statements[index]
            if s.guard is None and s.opcode in ("bra", "ret", "trap"):
                live.clear()
            elif s.guard is None:
                live.difference_update(s.registers[: s.results])
            live.update(s.registers[s.results :])
            if s.target is not None:
                live |= live_at[labels[s.target]]
            if index in live_at and len(live) > len(live_at[index]):
                live_at[index], settled = live.copy(), False
    return live_at[0]


def _allocate(
    statements: list[_Statement], labels: dict[str, int], unset: set[str]
) -> dict[str, int]:
    """Number the registers. Those that live within one straight run of code share numbers,
    which keeps a warp's registers in the CPU's cache."""
    entries = set(labels.values())
    run = 0
    homes: dict[str, int | None] = {}
    last_use: dict[str, int] = {}
    for index, statement in enumerate(statements):
        run += index in entries
        for name in statement.registers:
            if name not in homes:
                homes[name] = run if statement.guard is None and name not in unset else None
            elif homes[name] != run:
                homes[name] = None
            last_use[name] = index

    numbers: dict[str, int] = {}
    free: list[int] = []
    count = 0
    for index, statement in enumerate(statements):
        names = dict.fromkeys(statement.registers)
        for name in names:
            if name in numbers:
                continue
            if free and homes[name] is not None:
                numbers[name] = free.pop()
            else:
                numbers[name], count = count, count + 1
        free += [numbers[n] for n in names if homes[n] is not None and last_use[n] == index]
    return numbers


def _constant(text: str, symbols: dict[str, int], place: str) -> int:
    if text in symbols:
        return symbols[text]
    try:
        return int(text[2:], 16) if text[:2] in ("0f", "0d") else int(text.rstrip("U"), 0) % 2**64
    except ValueError:
        raise EmulatorError(f"{place}: the PTX operand {text!r} is not emulated") from None


@functools.lru_cache(maxsize=256)
def decode(ptx: str) -> Program:
    """Decode the one kernel in `ptx`. Whatever the interpreter lacks is refused here."""
    statements, labels = _parse(ptx)
    parameters = ptx_parameters(ptx)
    symbols = dict.fromkeys(re.findall(r"\.extern \.shared .*?(\w+)\[\]", ptx), 0)
    start, pointers = 0, []
    for name, size in parameters.items():
        symbols[name] = start
        # No kernel takes a 64-bit integer, and what is larger than any scalar opens with a pointer.
        if size > 16 or re.search(rf"\.param \.u64 .*\b{name}\b", ptx):
            pointers.append(start)
        elif re.search(rf"\.align 8 \.b8 {name}\[16\]", ptx):  # An Info. A complex128 has 16.
            pointers += start, start + 8
        start += -(-size // 16) * 16

    literals = {name: s.place for s in statements for name in s.operands if name[0] != "%"}
    constants = [_constant(text, symbols, place) for text, place in literals.items()]
    numbers = {name: number for number, name in enumerate([*literals, *_SPECIALS])}
    first, unset = len(numbers), _unset(statements, labels)
    numbers |= {name: first + n for name, n in _allocate(statements, labels, unset).items()}
    declared = tuple(re.findall(r"\.reg\s+\S+\s+(%\w+)<", ptx))
    for name in numbers:
        ordinary = name.rstrip("0123456789") in declared or name.startswith("%_")
        if name[0] == "%" and not ordinary and name not in _SPECIALS:
            raise EmulatorError(f"the special register {name} is not emulated")

    find = functools.cache(lambda opcode: interpreter().find_opcode(opcode.encode()))
    code = np.zeros((len(statements), INSTRUCTION_HEAD + INSTRUCTION_OPERANDS), np.int32)
    for row, s in zip(code, statements, strict=True):
        if find(s.opcode) < 0 or (s.offset and s.opcode.startswith("cp.async")):
            raise EmulatorError(f"{s.place}: the PTX instruction {s.opcode} is not emulated")
        guard = -1 if s.guard is None else numbers[s.guard]
        offset = s.offset if s.target is None else labels[s.target]
        fields = [find(s.opcode), guard, s.negated, offset, *(numbers[n] for n in s.operands)]
        row[: len(fields)] = fields
    return Program(
        code,
        np.array(constants, np.uint64),
        np.array(sorted(numbers[name] for name in unset), np.uint32),
        max(numbers.values()) + 1,
        [*parameters.values()],
        pointers,
        [s.opcode for s in statements],
        [s.place for s in statements],
    )
