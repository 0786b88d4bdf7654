#!/usr/bin/env python3
"""Checks the machine code of a cache hit, as gcc and clang compile it for x86-64.

A hit must run no locked instruction, fence or system call, and must store `busy` before it loads
the gate. Each test is also shown code that breaks its rule, and must reject it.
"""

import platform
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[2]
FLAGS = ["-std=c11", "-O2", "-D_GNU_SOURCE", "-fPIC", f"-I{ROOT}/include", f"-iquote{ROOT}/src"]
# xchg with a memory operand is locked without saying so.
COSTLY = re.compile(r"lock\b|xchg.*\(|[lms]fence|syscall")


def output(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def disassemble(binary: Path) -> dict[str, str]:
    """Maps each address, in hexadecimal, to its instruction."""
    listing = output("objdump", "-d", "--no-show-raw-insn", binary)
    return dict(re.findall(r"^ +([0-9a-f]+):\t(.*)$", listing, re.MULTILINE))


def is_cheap(code: list[str]) -> bool:
    return not any(COSTLY.match(instruction) for instruction in code)


def passes_gate(code: list[str]) -> bool:
    """Whether it sets `busy`, and only then loads one of the two limits."""
    text = "\n".join(code)
    return any(
        text.find(f" {int(store[1] or '0', 16) + limit:#x}{store[2]},") > store.end()
        for store in re.finditer(r"movl +\$0x1,(0x[0-9a-f]+)?(\(.*\))", text)
        for limit in (8, 12)  # their offsets from `busy` in struct weir_front_
    )


def check(compiler: str) -> list[tuple[bool, str]]:
    results: list[tuple[bool, str]] = []
    with tempfile.TemporaryDirectory() as scratch:
        binary = Path(scratch) / "probe"

        def gate(*flags: str) -> list[str]:
            output(compiler, *FLAGS, *flags, "-c", HERE / "fence.c", "-o", binary)
            return list(disassemble(binary).values())

        fenced = passes_gate(gate()) and not passes_gate(gate("-DWITHOUT_FENCE"))
        results.append((fenced, "the compiler fence holds the gate's store before its load"))

        # Static, so that any step into libc is in the listing too.
        sources = [path for path in ROOT.glob("src/*/*.c") if path.stem not in ("posix", "uring")]
        link = ["-DWEIR_SHARED", "-static", "-pthread", "-o", str(binary)]
        output(compiler, *FLAGS, *link, HERE / "hits.c", *sources)
        listing = disassemble(binary)
        for line in output(binary).splitlines():
            name, *addresses = line.split()
            code = [listing[address] for address in addresses]
            if name == "control":
                results.append((not is_cheap(code), "an uncached acquire is seen to be locked"))
                continue
            good = is_cheap(code) and passes_gate(code)
            steps = "" if good else "".join(f"\n    {instruction}" for instruction in code)
            results.append((good, f"a hit in {name} is unlocked, and passes the gate{steps}"))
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
