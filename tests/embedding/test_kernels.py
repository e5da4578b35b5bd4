"""The rules that keep compiled code safe in threads, after a fork and in the cache."""

import ast
import importlib
import inspect
import re

import pytest
from numba.core.dispatcher import Dispatcher

from tests.embedding.kernels import find_kernels
from tests.sources import modules


def is_kernel_helper(kernel):
    return kernel.targetoptions.get("no_cpython_wrapper")


@pytest.fixture(scope="module")
def all_kernels():
    for name, path in modules().items():
        if "sitecascade.core.jit" in path.read_text(encoding="utf-8"):
            importlib.import_module(name)
    assert len(find_kernels()) > 20
    return find_kernels()


def test_kernels_are_serial_and_only_marked_ones_keep_the_gil(all_kernels):
    for name, kernel in all_kernels.items():
        holds_gil = inspect.getsource(kernel.py_func).startswith("@kernel_with_gil")
        assert kernel.targetoptions.get("nogil") or holds_gil or is_kernel_helper(kernel), name
        assert not kernel.targetoptions.get("parallel"), name


def test_only_kernels_call_kernel_helpers(all_kernels):
    helpers = [name.rsplit(".", 1) for name, kernel in all_kernels.items() if is_kernel_helper(kernel)]
    assert len(helpers) > 20
    for module, name in helpers:
        assert name.startswith("_"), name
        for node in ast.parse(modules()[module].read_text(encoding="utf-8")).body:
            called = {getattr(part.func, "id", None) for part in ast.walk(node) if isinstance(part, ast.Call)}
            assert name not in called or f"{module}.{node.name}" in all_kernels, f"{module}.{name}"


def test_kernels_call_only_kernels_of_their_own_file(all_kernels):
    for name, kernel in all_kernels.items():
        used = [kernel.py_func.__globals__.get(global_name) for global_name in kernel.py_func.__code__.co_names]
        assert {other.__module__ for other in used if isinstance(other, Dispatcher)} <= {kernel.__module__}, name


def test_only_the_jit_module_calls_numba_decorators():
    compiling = re.compile(r"\b(njit|vectorize|guvectorize|cfunc)\b|\bjit\(")
    compiling_modules = [name for name, path in modules().items() if compiling.search(path.read_text(encoding="utf-8"))]
    assert compiling_modules == ["sitecascade.core.jit"]
