"""The CUDA library, as far as it can be tested without a GPU."""

import ctypes
import os
import re
import struct
from pathlib import Path

import pytest
import torch

import setup

pytestmark = pytest.mark.kernels


@pytest.mark.skipif("CUDA_HOME" not in os.environ, reason="the install has built it with the default nvcc")
def test_the_library_builds_with_the_nvcc_of_cuda_home(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "8.0")
    monkeypatch.chdir(Path(setup.__file__).parent)
    setup.build_cuda(tmp_path)
    assert ctypes.CDLL(tmp_path / "_probe.so").torchsal_launch_fault
    library = (tmp_path / "_cuda.so").read_bytes()
    # A fat binary's first entry gives its architecture. Old nvcc leaves no name such as sm_80 in the file.
    starts = [found.start() for found in re.finditer(re.escape(struct.pack("<IHH", 0xBA55ED50, 1, 16)), library)]
    assert {struct.unpack_from("<I", library, start + 44)[0] for start in starts} == {80}


@pytest.mark.parametrize(
    ("listed", "expected"),
    [
        ("", ["sm_70", "sm_90", "compute_90"]),
        ("5.2 8.0;9.0a 8.6+PTX", ["sm_80", "sm_86", "sm_90", "compute_86"]),
    ],
)
def test_architectures_are_those_that_both_sides_support(listed, expected, monkeypatch):
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", listed)
    monkeypatch.setattr(torch._C, "_cuda_getArchFlags", lambda: "sm_70 sm_90 sm_120 compute_120", raising=False)
    monkeypatch.setattr(setup, "run_compiler", lambda command: "sm_70\nsm_80\nsm_86\nsm_90\n")
    assert re.findall(r"code=(\w+)", " ".join(setup.architecture_flags("nvcc")).replace("gencode=", "")) == expected
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "12.0")
    with pytest.raises(setup.NotBuilt, match="none of the architectures of TORCH_CUDA_ARCH_LIST"):
        setup.architecture_flags("nvcc")
