#!/usr/bin/env python3
"""Checks the machine code of a cache hit, as gcc and clang compile it for x86-64.

A hit must run no locked instruction, fence, call or system call; must store `top` before it loads
the gate; and must read its thread's offset afresh. Each test is also shown code that breaks its
rule, and must reject it.
"""

import platform
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[2]
FLAGS = ["-std=c11", "-O2", "-D_GNU_SOURCE", f"-I{ROOT}/include", f"-iquote{ROOT}/src"]
# xchg with a memory operand is locked without saying so.
COSTLY = re.compile(r"lock\b|xchg.*\(|[lms]fence|syscall")
FLOOR, CEILING = 8, 16  # their offsets from `top` in struct weir_front_
LAYERS = ("os", "runtime", "store", "cache", "pool", "live", "upkeep")

Result = tuple[bool, str]


def output(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def disassemble(binary: Path) -> dict[str, str]:
    """Maps each address, in hexadecimal, to its instruction."""
    listing = output("objdump", "-d", "--no-show-raw-insn", binary)
    return dict(re.findall(r"^ +([0-9a-f]+):\t(.*)$", listing, re.MULTILINE))


def is_cheap(code: list[str]) -> bool:
    return not any(COSTLY.match(instruction) for instruction in code)


def entry_points(binary: Path) -> set[str]:
    """The address at which each function starts."""
    return set(re.findall(r"^0*([0-9a-f]+) [tTwWi] ", output("nm", binary), re.MULTILINE))


def passes_gate(code: list[str], limit: int) -> bool:
    """Whether it stores `top`, and only then loads the limit that lies so many bytes on."""
    text = "\n".join(code)
    for store in re.finditer(r"^mov +%r\w+,(0x[0-9a-f]+)?(\(.*\))$", text, re.MULTILINE):
        place = f"{int(store[1] or '0', 16) + limit:#x}{store[2]}"
        # The register may have held something else before it got the front's address.
        base = re.escape(store[2].strip("()").split(",")[0])
        sets = re.finditer(rf"^\w+ +.*,{base}$", text[: store.start()], re.MULTILINE)
        since = max((found.end() for found in sets), default=0)
        pattern = re.compile(rf"^(cmp +(%\w+,)?|mov +){re.escape(place)}", re.MULTILINE)
        load = pattern.search(text, since)
        if load and load.start() > store.end():
            return True
    return False


def library_sources() -> list[Path]:
    """Those that a program needs for its pools, on Linux."""
    lines = [line.split() for line in (ROOT / "src/sources.txt").read_text().splitlines()]
    files = [line[0] for line in lines if line and (len(line) == 1 or "linux" in line[1:])]
    return [ROOT / "src" / file for file in files if file.split("/")[0] in LAYERS]


def check_probes(compiler: str, binary: Path) -> Iterator[Result]:
    def code(source: str, *flags: str) -> list[str]:
        output(compiler, *FLAGS, "-fPIE", *flags, "-c", HERE / source, "-o", binary)
        return list(disassemble(binary).values())

    for move, limit in (("POP", FLOOR), ("PUSH", CEILING)):
        fenced = passes_gate(code("fence.c", f"-D{move}"), limit)
        unfenced = passes_gate(code("fence.c", f"-D{move}", "-DWITHOUT_FENCE"), limit)
        yield fenced and not unfenced, f"the compiler fence keeps a {move.lower()} before the gate"

    def reads(*flags: str) -> int:
        return sum("%fs:" in instruction for instruction in code("fiber.c", *flags))

    # Only clang merges the two reads when it may.
    for kind in ("-fPIE", "-fPIC"):
        can_fail = compiler != "clang" or reads(kind, "-DWITHOUT_VOLATILE") < 2
        yield reads(kind) >= 2 and can_fail, f"a hit after a call reads the thread afresh ({kind})"

    code("fiber.c", "-fPIC")
    needs_tls = re.search("TLS|TPOFF", output("objdump", "-r", binary))
    code("fiber.c")
    can_fail = "TPOFF" in output("objdump", "-r", binary)
    yield can_fail and not needs_tls, "a hit with -fPIC has no thread-local relocation"


def check_hits(compiler: str, binary: Path) -> Iterator[Result]:
    # Static, so that any step into libc is in the listing too.
    link = ["-fPIE", "-static", "-pthread", "-o", str(binary)]
    output(compiler, *FLAGS, *link, HERE / "hits.c", *library_sources())
    listing, entries = disassemble(binary), entry_points(binary)
    for line in output(binary).splitlines():
        kind, name, *addresses = line.split()
        code = [listing[address] for address in addresses]
        calls = sum(address in entries for address in addresses)
        if name == "control":
            yield not is_cheap(code) and calls > 2, "an uncached acquire is seen to be costly"
            continue
        # One call is the tracer's, and an exported function takes a second.
        direct = calls == (1 if name.endswith("(inline)") else 2)
        good = is_cheap(code) and direct and passes_gate(code, FLOOR if "acq" in name else CEILING)
        steps = "" if good else "".join(f"\n    {instruction}" for instruction in code)
        yield good, f"a {kind} hit in {name} locks and calls nothing, and passes the gate{steps}"


def check(compiler: str) -> list[Result]:
    with tempfile.TemporaryDirectory() as scratch:
        binary = Path(scratch) / "probe"
        results = [*check_probes(compiler, binary), *check_hits(compiler, binary)]
    return [(good, f"{compiler}: {text}") for good, text in results]


def main() -> int:
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        print("skipped: the disassembly checks need Linux on x86-64")
        return 0
    with ThreadPoolExecutor() as threads:
        results = [result for each in threads.map(check, ["gcc", "clang"]) for result in each]
    for good, text in results:
        print("ok  " if good else "FAIL", text)
    failed = sum(not good for good, _ in results)
    print(f"{len(results) - failed} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
