"""Sources, and what is said of their mistakes."""

import shutil

import foveal
import numpy as np
import pytest

COMPILERS = [name for name in ("g++", "clang++-19") if shutil.which(name)]


@pytest.fixture(params=COMPILERS)
def each_compiler(request, monkeypatch):
    monkeypatch.setenv("CXX", request.param)


def failure_of(source):
    with pytest.raises(foveal.CompileError) as caught:
        foveal.compile(source)
    return str(caught.value).splitlines()


@pytest.mark.usefixtures("each_compiler")
def test_a_file_as_windows_saves_it_in_an_awkward_folder(tmp_path, causal, qkv):
    folder = tmp_path / "é $(touch x); #1 'a'"
    folder.mkdir()
    (folder / "the mask.hpp").write_text("constexpr auto mine = foveal::causal;")
    text = """#include <foveal/foveal.hpp>
#include "the mask.hpp"
const xt::xtensor<float, 1> zero = {0};  // é
auto kernel = foveal::weight(mine, foveal::bias(zero)) | foveal::aggregate();"""
    (folder / "my variant.cpp").write_text(text, encoding="utf-8-sig", newline="\r\n")
    np.testing.assert_allclose(
        foveal.compile(str(folder / "my variant.cpp"))(*qkv), causal(*qkv), atol=1e-6
    )


def test_definitions_in_a_string(causal, qkv):
    kernel = foveal.compile("""
        constexpr auto earlier = mask([](auto at) { return at.key <= at.query; });
        constexpr auto kernel = weight(earlier) | aggregate();""")
    np.testing.assert_array_equal(kernel(*qkv), causal(*qkv))


@pytest.mark.usefixtures("each_compiler")
def test_a_mistake_leads_with_the_sentence_and_the_line():
    wrong = "if (score > 0) return score;"
    sentence, place, line = failure_of(
        f"weight(modify([](auto score, auto) {{\n  {wrong}\n  return -score;\n}})) | aggregate()"
    )
    assert sentence.startswith("A lambda cannot branch on a score")
    assert (place, line.strip()) == ("  <source>, line 2:", wrong)


@pytest.mark.parametrize(
    ("source", "words", "line"),
    [
        (
            "weight()\n| rotate(rope_pairs(10))",
            "Stages are out of order",
            "| rotate(rope_pairs(10))",
        ),
        (
            "weight(casual) | aggregate()",
            "'casual' was not declared",
            "weight(casual) | aggregate()",
        ),
        ("weight(causal); // no more", "A kernel goes from tensors", "weight(causal); // no more"),
        ("causal // auto kernel", "A kernel is a pipeline", "causal // auto kernel"),
        ("auto w = weight();\nw | aggregate()", "A source with definitions", "auto w = weight();"),
    ],
)
def test_other_mistakes(source, words, line, monkeypatch):
    monkeypatch.setenv("CXX", "g++")
    message = failure_of(source)
    assert message[0].startswith(words)
    assert message[-1].strip() == line


def test_a_file_with_no_kernel(tmp_path):
    (tmp_path / "empty.cpp").touch()
    assert failure_of(tmp_path / "empty.cpp")[0].startswith("The file defines no kernel")


def test_no_source():
    assert "empty" in failure_of(" \n")[0]
    with pytest.raises(FileNotFoundError, match="absent"):
        foveal.compile("absent.cpp")


def test_a_bad_number_is_an_error_not_a_crash():
    with pytest.raises(foveal.InputError, match="window is 0"):
        foveal.compile("weight(window(0)) | aggregate()")
    assert "window is 0" in failure_of("auto kernel = weight(window(0)) | aggregate();")[0]


@pytest.mark.parametrize(("name", "words"), [("PATH", "none is on PATH"), ("CXX", "not found")])
def test_no_compiler(name, words, monkeypatch, tmp_path, qkv):
    monkeypatch.delenv("CXX", raising=False)
    monkeypatch.setenv(name, str(tmp_path))
    assert words in failure_of("weight() | aggregate()")[0]
    assert foveal.attention(*qkv).shape == (2, 4, 40, 24)
