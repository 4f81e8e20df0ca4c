"""Reads a kernel's machine code, to count what its main loop issues."""

import heapq
import re
import subprocess
from collections import Counter
from dataclasses import dataclass, field
from importlib.metadata import files

from cholsolve.runtime.compiler import Binary

_INSTRUCTION = re.compile(r"/\*[0-9a-f]+\*/\s+(@!?U?P\w+ )?([\w.]+)(.*);")
TENSOR = ("HMMA", "DMMA", "IMMA")
FMA = ("FFMA", "DFMA")


@dataclass
class Block:
    """Straight-line code. `successors` are positions in the kernel's list of blocks."""

    opcodes: list[str] = field(default_factory=list)
    successors: list[int] = field(default_factory=list)

    def count(self, *prefixes: str) -> int:
        return sum(opcode.startswith(prefixes) for opcode in self.opcodes)


def disassemble(binary: Binary) -> str:
    tool = next(f for f in files("nvidia-cuda-nvdisasm") or () if f.name == "nvdisasm")
    command = [str(tool.locate()), "-c", str(binary.cubin)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def basic_blocks(sass: str) -> list[Block]:
    blocks, labels, jumps = [Block()], {}, []
    for line in sass.splitlines():
        if label := re.match(r"(\.L_x_\d+):", line):
            blocks[-1].successors.append(len(blocks))
            labels[label[1]] = len(blocks)
            blocks.append(Block())
        elif found := _INSTRUCTION.search(line):
            guard, opcode, operands = found.groups()
            blocks[-1].opcodes.append(opcode)
            if opcode.startswith("BRA"):
                jumps.append((blocks[-1], re.findall(r"\.L_x_\d+", operands)[0]))
            if opcode.startswith(("BRA", "EXIT", "RET")):
                if guard or "," in operands:
                    blocks[-1].successors.append(len(blocks))
                blocks.append(Block())
    for block, target in jumps:
        block.successors.append(labels[target])
    return blocks


def _best_cycle(blocks: list[Block], loop: range, start: int, wanted: set[int]) -> list[int]:
    """The shortest way from `start` back to it among those through the most `wanted` blocks."""
    cycles = []
    queue: list[tuple[int, tuple[int, ...]]] = [(0, (start,))]
    seen = set()
    while queue:
        cost, path = heapq.heappop(queue)
        visited = frozenset(wanted.intersection(path))
        if (path[-1], visited) in seen:
            continue
        seen.add((path[-1], visited))
        for successor in blocks[path[-1]].successors:
            if successor == start:
                cycles.append((-len(visited), cost, path))
            elif successor in loop and successor not in path:
                heapq.heappush(queue, (cost + len(blocks[successor].opcodes), (*path, successor)))
    return list(min(cycles)[2])


def main_loop(sass: str) -> Counter[str]:
    """The opcodes that a warp issues in one turn of a product's loop over whole, aligned tiles.

    The turn is the shortest cycle through the multiply that makes every 16-byte access and adds
    up the slice. The multiply's own loop runs four times in it for FMA, and twice for TF32.
    """
    blocks = basic_blocks(sass)
    engine = TENSOR if any(block.count(*TENSOR) for block in blocks) else FMA
    # The first of equals, since the steady loop comes before the one for the edges.
    multiply = max(range(len(blocks)), key=lambda at: blocks[at].count(*engine))
    barriers = {at for at, block in enumerate(blocks) if block.count("BAR")}
    # The innermost loop around it and a barrier. An outer one goes through the tile's stores too.
    jumps = (range(to, at + 1) for at, block in enumerate(blocks) for to in block.successors)
    loop = min((span for span in jumps if multiply in span and barriers & {*span}), key=len)
    start = min(barriers & {*loop})
    wanted = {
        at
        for at, block in enumerate(blocks)
        if (block.count("LDGSTS.E.BYPASS.128", "LDS.128") and at not in block.successors)
        or (engine == FMA and block.count("FADD", "DADD") >= 8)
    }
    issued: Counter[str] = Counter()
    for at in _best_cycle(blocks, loop, start, wanted | {multiply}):
        inner_loop = at == multiply != start and at in blocks[at].successors
        repeats = 1 if not inner_loop else 4 if engine == FMA else 2
        issued.update(opcode.partition(".")[0] for opcode in blocks[at].opcodes * repeats)
    return issued


def mean_gap(sass: str, prefix: str) -> float:
    """The mean number of instructions from one that starts with `prefix` to the next."""
    opcodes = [opcode for block in basic_blocks(sass) for opcode in block.opcodes]
    places = [at for at, opcode in enumerate(opcodes) if opcode.startswith(prefix)]
    return (places[-1] - places[0]) / (len(places) - 1)
