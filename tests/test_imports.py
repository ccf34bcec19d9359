"""What each part needs installed, and which part may import which."""

import ast
import doctest
import importlib.metadata
import subprocess
import sys
from graphlib import TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest
import torch

from tests.io.footage import write_folder
from tests.scenes import moving

PACKAGE = Path(__file__).parents[1] / "torchsal"
MODULES = {".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts): path for path in PACKAGE.rglob("*.py")}
TENSOR_CODE = {"ops", "runtime", "vision", "cues", "result", "errors"}
MAY_IMPORT = {
    "ops": set(),
    "runtime": {"ops"},
    "vision": {"ops", "runtime", "result", "errors"},
    "cues": TENSOR_CODE,
    "hints": TENSOR_CODE,
    "objects": TENSOR_CODE | {"fusion", "hints"},
    "fusion": TENSOR_CODE - {"cues"},
    "counting": TENSOR_CODE,
    "editing": TENSOR_CODE - {"cues"},
    "longterm": TENSOR_CODE | {"fusion", "hints", "objects"},
    "training": TENSOR_CODE | {"fusion", "objects", "longterm", "online", "streaming", "io"},
    "online": TENSOR_CODE | {"fusion", "hints", "objects"},
    "streaming": TENSOR_CODE | {"fusion", "hints", "objects", "longterm", "online", "io"},
    "export": TENSOR_CODE | {"longterm", "online"},
    "metrics": {"ops", "result", "errors"},
    "results": {"io", "ops", "counting", "editing", "objects", "runtime", "vision", "result", "errors"},
    "io": {"errors", "runtime"},
}


def without(packages, code, *arguments):
    """Run `code` where `packages` cannot be imported."""
    script = f"import sys; sys.modules.update(dict.fromkeys({packages.split()}))\n{code}"
    return subprocess.run([sys.executable, "-c", script, *map(str, arguments)], capture_output=True, text=True)


def test_the_operators_and_metrics_need_only_torch():
    code = """
import torch, torchsal
print(torchsal.__version__, torchsal.metrics.jaccard, torchsal.ops.slic(torch.rand(1, 3, 9, 9)))
"""
    done = without("av pythoncdt cv2 scipy kornia torchvision PIL", code)
    assert done.stdout.startswith(importlib.metadata.version("torchsal")), done.stderr


def test_the_models_need_no_reader_and_no_graph_cut():
    code = """
from torchsal import *
from torchsal.synthetic import render_clip
video = render_clip(4, (96, 144), speed=0.03).video
models = LongTermSaliency(), KeyObjectTracker(segment=False)
print([bool(list(stream(model, video))[-1].mask.any()) for model in models])
"""
    done = without("av pythoncdt cv2 scipy", code)
    assert done.stdout == "[True, True]\n", done.stderr


def test_a_folder_of_frames_needs_pyav_only_for_a_video(tmp_path):
    write_folder(tmp_path / "frames", moving(3).video.permute(0, 2, 3, 1).numpy())
    run = "av pythoncdt scipy", "from torchsal.cli import main; main()", "run", tmp_path / "frames", "-o"
    assert without(*run, tmp_path / "a", "--save", "maps,masks,boxes").returncode == 0
    assert without(*run, tmp_path / "b").stderr.startswith("error: this needs the module av")


@pytest.mark.parametrize("part", MAY_IMPORT)
def test_imports_run_one_way(part):
    imported = set()
    for name, path in MODULES.items():
        if name.split(".")[1] == part:
            nodes = [node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.ImportFrom)]
            targets = [resolve_name("." * node.level + (node.module or ""), name.rpartition(".")[0]) for node in nodes]
            imported |= {target.split(".")[1] for target in targets if target.startswith("torchsal.")}
    assert imported - {part} <= MAY_IMPORT[part]


@pytest.mark.parametrize("name", [name for name, path in MODULES.items() if "Example:" in path.read_text()])
def test_the_examples_in_docstrings_run(name):
    failed, tried = doctest.testmod(importlib.import_module(name), extraglobs={"torch": torch})
    assert (failed, tried > 0) == (0, True)


def test_no_two_classes_share_a_name():
    trees = [ast.parse(path.read_text()) for path in MODULES.values()]
    names = [node.name for tree in trees for node in tree.body if isinstance(node, ast.ClassDef)]
    assert len(names) > 100
    assert sorted(name for name in set(names) if names.count(name) > 1) == []


def test_no_modules_import_each_other():
    """That holds for imports in functions and for type checking too."""
    imports = {}
    for name, path in MODULES.items():
        targets = set()
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                base = resolve_name("." * node.level + (node.module or ""), name.rpartition(".")[0])
                targets |= {f"{base}.{one.name}" if f"{base}.{one.name}" in MODULES else base for one in node.names}
        imports[name.removesuffix(".__init__")] = targets - {"torchsal"}
    assert len(list(TopologicalSorter(imports).static_order())) >= len(MODULES)
