"""Finds the C++ compiler, and runs it on one part of a kernel."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from foveal._diagnostics import compile_error
from foveal._errors import CompileError
from foveal._runtime import PREFIX, instruction_set
from foveal._source import COPY, Source

SEARCH_PATHS = ("CPATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH", "COMPILER_PATH", "GCC_EXEC_PREFIX")
PROGRAM, LIBRARY, RULE = "foveal-kernel.cpp", "kernel.so", "kernel.d"


def run(command: list[str], folder: Path | None = None) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command,
        cwd=folder,
        env={**os.environ, "LC_ALL": "C"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    )


def find_compiler() -> list[str]:
    wish = os.environ.get("CXX", "").strip()
    choices = [[wish], shlex.split(wish)] if wish else [["g++"], ["c++"], ["clang++"]]
    for name, *arguments in choices:
        if found := shutil.which(name):
            return [os.path.abspath(found), *arguments]
    missing = f"CXX is {wish!r}, which was not found" if wish else "none is on PATH"
    raise CompileError(
        f"Compiling a kernel needs a C++ compiler, and {missing}. Install g++ 12 or Clang 19 or "
        "later, or name yours in CXX. foveal.attention works without one."
    )


def precompiled() -> str:
    """The loop nests, which no lambda changes."""
    return str(PREFIX / f"lib/libprecompiled_{instruction_set()}.a")


def files_in_rule(rule: str) -> list[str]:
    """What a rule for make depends on, with its escapes undone."""
    words = re.findall(r"(?:\\[ #]|\S)+", rule.replace("\\\n", " "))
    return [re.sub(r"\\([ #])|\$(\$)", r"\1\2", word) for word in words[1:]]


@dataclass(frozen=True)
class Compiler:
    """Fixed when a kernel is made, so that the parts compiled later match the first."""

    source: Source
    command: list[str]
    version: str

    @staticmethod
    def for_source(source: Source) -> "Compiler":
        compiler = find_compiler()
        share = PREFIX / "share/foveal"
        command = [
            *compiler,
            *("-std=c++20", "-fPIC", "-shared", "-pipe", "-w", "-Wfatal-errors"),
            "-Wl,-z,defs,--gc-sections,--strip-debug",
            "--param=ggc-min-heapsize=1000000",  # GCC then spends no time collecting garbage.
            *json.loads((share / "flags.json").read_bytes())[instruction_set()],
            f"-I{PREFIX / 'include'}",
            *(f"-I{folder}" for folder in sorted((share / "dependencies").iterdir())),
            *source.flags(),
            *("-MD", "-MT", LIBRARY, "-MF", RULE, PROGRAM, precompiled(), "-o", LIBRARY),
        ]
        return Compiler(source, command, run([*compiler, "--version"]).stdout)

    def recipe(self, part: str) -> bytes:
        """All that decides the library, but for the headers it reads."""
        program = os.stat(self.command[0])
        environment = [os.environ.get(name) for name in SEARCH_PATHS]
        facts = self.command, self.version, program.st_size, program.st_mtime_ns, environment
        return json.dumps([*facts, self.source.program(part)]).encode() + self.source.text

    def build(self, part: str, folder: Path) -> tuple[Path, list[str]]:
        """Makes the library in this empty folder. Also returns the files that went into it."""
        (folder / COPY).write_bytes(self.source.text)
        (folder / PROGRAM).write_text(self.source.program(part))
        compiled = run(self.command, folder)
        if compiled.returncode != 0:
            raise compile_error(self.source, compiled.stdout)
        if not self.source.is_expression:
            self.require_loadable(folder)
        read = files_in_rule(os.fsdecode((folder / RULE).read_bytes()))
        return folder / LIBRARY, [precompiled(), *filter(os.path.isabs, read)]

    def require_loadable(self, folder: Path) -> None:
        """A global whose constructor throws ends the process that loads it, so try in another."""
        load = f"import ctypes; ctypes.CDLL('./{LIBRARY}')"
        loaded = run([sys.executable, "-I", "-S", "-c", load], folder)
        if loaded.returncode != 0:
            cause = loaded.stdout.rpartition("what():")[2].strip() or "Loading the kernel crashed."
            raise CompileError(f"{cause}\n  {self.source.name}, in a global", loaded.stdout)
