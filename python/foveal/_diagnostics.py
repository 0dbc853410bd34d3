"""Finds the plain sentence and the user's line in what GCC or Clang printed."""

import re
from pathlib import Path

from foveal._errors import CompileError
from foveal._runtime import PREFIX
from foveal._source import COPY, Source

ERROR = re.compile(r"^.*?: (?:fatal )?error: (.*)", re.MULTILINE)
CMAKE_ERROR = re.compile(r"^CMake Error at .*Kernel\.cmake.*\n((?:  .*\n)+)", re.MULTILINE)
ASSERTION = re.compile(r"^static assertion failed(?: due to requirement '.*?')?: ")
PLACE = re.compile(r"^(?:\./)?(\S.*?):(\d+):\d+: ", re.MULTILINE)
DEFINITION = re.compile(rb"(\s|//[^\n]*\n)*(#|(auto|const|constexpr|using|template|struct)\b)")
NO_KERNEL = re.compile(r"'kernel' was not declared|undeclared identifier 'kernel'")


def users_line(source: Source, log: str) -> str:
    """The first place that the log names in the source, or in a header beside it."""
    for name, number in PLACE.findall(log):
        path = Path(name)
        beside = source.path and path.is_relative_to(source.path.parent)
        if name == COPY or (beside and not path.is_relative_to(PREFIX) and path.is_file()):
            lines = (source.text if name == COPY else path.read_bytes()).splitlines()
            line = lines[min(int(number), len(lines)) - 1].decode(errors="replace").strip()
            return f"\n  {source.name if name == COPY else name}, line {number}:\n    {line}"
    whole = f":\n    {source.text.decode().strip()}" if source.is_expression else ""
    return f"\n  {source.name}{whole}"


def compile_error(source: Source, log: str) -> CompileError:
    shown = log.replace(COPY, source.name)
    if refusal := CMAKE_ERROR.search(log):
        return CompileError(" ".join(refusal[1].split()), shown)
    error = ERROR.search(log)
    if error is None or error[0].startswith(("collect2", "clang")):
        return CompileError(f"The compiler failed on {source.name}:\n{shown[-2000:]}", shown)
    sentence = ASSERTION.sub("", error[1])
    if NO_KERNEL.search(sentence):
        sentence = "The file defines no kernel: add `constexpr auto kernel = <your pipeline>;`."
    elif source.is_expression and DEFINITION.match(source.text):
        sentence = "A source with definitions ends in `constexpr auto kernel = <your pipeline>;`."
    return CompileError(sentence + users_line(source, f"{error[0]}\n{log}"), shown)
