"""When the compiler runs, and what survives races, kills and damage."""

import os
import signal
import stat
import subprocess
import sys
import time

import foveal
import numpy as np
import pytest

SOURCE = "weight() | aggregate()"
PROGRAM = f"""
import foveal, numpy
x = numpy.full((2, 2), 3, numpy.float32)
print(foveal.compile({SOURCE!r})(x, x, x).mean())
"""


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FOVEAL_CACHE_DIR", str(tmp_path / "my cache"))
    return tmp_path / "my cache" / f"kernels-{os.geteuid()}"


@pytest.fixture
def compilations(tmp_path, monkeypatch):
    """Counts the runs of a compiler whose path has a space."""
    log, compiler = tmp_path / "log", tmp_path / "my compiler"
    log.touch()
    compiler.write_text(
        f'#!/bin/sh\ncase "$*" in *-shared*) echo >> "{log}"; esac\nexec g++ "$@"\n'
    )
    compiler.chmod(0o755)
    monkeypatch.setenv("CXX", str(compiler))
    return lambda: len(log.read_text())


def start(**options):
    return subprocess.Popen([sys.executable, "-c", PROGRAM], stdout=subprocess.PIPE, **options)


def test_once_for_each_variant_and_again_after_damage(cache, compilations, normal, monkeypatch):
    assert start().communicate()[0] == b"3.0\n"
    assert stat.S_IMODE(cache.stat().st_mode) == 0o700

    for count, pattern in enumerate(["*.so", "*.json"], 2):
        for path in cache.glob(pattern):
            os.truncate(path, path.stat().st_size // 2)
        assert start().communicate()[0] == b"3.0\n"
        assert compilations() == count

    for shape in (3, 5), (2, 70, 64), (1, 2, 1, 8):
        x = normal(*shape)
        assert foveal.compile(SOURCE)(x, x, x).shape == shape
    assert compilations() == 3

    monkeypatch.setenv("CXX", f"'{os.environ['CXX']}' -DANOTHER_FLAG")
    foveal.compile(SOURCE)
    assert compilations() == 4


def test_each_instruction_set_has_its_own_library(cache, compilations):
    if foveal.instruction_set() in ("sse2", "neon"):
        pytest.skip("this processor runs one instruction set")
    for wish in "", "sse2":
        assert (
            start(env={**os.environ, "FOVEAL_INSTRUCTION_SET": wish}).communicate()[0] == b"3.0\n"
        )
    assert compilations() == len(list(cache.glob("*.so"))) == 2


@pytest.mark.usefixtures("cache")
def test_an_edited_header_is_noticed(tmp_path):
    header, file = tmp_path / "a size#$.hpp", tmp_path / "variant.cpp"
    file.write_text(f"""#include <foveal/foveal.hpp>
#include "{header.name}"
constexpr auto kernel = foveal::weight(foveal::window(recent)) | foveal::aggregate();""")
    zeros, values = np.zeros((3, 1), np.float32), np.float32([[0], [0], [6]])
    kernels = []
    for size in 2, 3:
        header.write_text(f"constexpr int recent = {size};")
        os.utime(header, (0, 0))
        kernels.append(foveal.compile(file))
    assert [kernel(zeros, zeros, values)[-1, 0] for kernel in kernels] == [3, 2]
    with pytest.raises(foveal.CompileError, match="has changed since this kernel was made"):
        kernels[0].explain()


def test_a_kill_and_then_a_race(cache):
    victim = start(start_new_session=True)
    while not list(cache.glob("build-*/*.cpp")) and victim.poll() is None:
        time.sleep(0.01)
    os.killpg(victim.pid, signal.SIGKILL)
    victim.communicate()
    [abandoned] = cache.iterdir()
    os.utime(abandoned, (0, 0))

    assert [racer.communicate()[0] for racer in [start(), start()]] == [b"3.0\n"] * 2
    assert sorted(path.suffix for path in cache.iterdir()) == [".json", ".so"]


def test_a_cache_that_others_can_write_is_refused(cache):
    cache.mkdir(parents=True)
    cache.chmod(0o777)
    with pytest.raises(foveal.CompileError, match="open to other users"):
        foveal.compile(SOURCE)
