"""The benchmarks and experiments take too long to run here, so their calls are held to today's signatures."""

import ast
import inspect
import runpy

import pytest

from tests.runs import ROOT

SCRIPTS = sorted((ROOT / 'tools').glob('*/*.py'))


def is_ours(value):
    return (inspect.isfunction(value) or inspect.isclass(value) or inspect.ismodule(value)) and str(
        getattr(inspect.getmodule(value), '__file__', '')
    ).startswith((str(ROOT / 'hcl_mm'), str(ROOT / 'tools')))


@pytest.mark.plugin
@pytest.mark.parametrize('path', SCRIPTS, ids=lambda path: path.stem)
def test_a_script_imports_and_its_calls_fit(path, monkeypatch):
    monkeypatch.syspath_prepend(path.parent)
    try:
        names = runpy.run_path(str(path))
    except ModuleNotFoundError as error:
        assert not error.name.startswith('hcl_mm')
        pytest.skip(f'needs {error.name}')
    for call in (node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Call)):
        first, *rest = ast.unparse(call.func).split('.')
        if not is_ours(called := names.get(first)) or len(rest) > 1 or not all(map(str.isidentifier, rest)):
            continue
        called = getattr(called, *rest) if rest else called
        if not any(isinstance(argument, ast.Starred) for argument in call.args):
            inspect.signature(called).bind_partial(
                *call.args, **{argument.arg: 0 for argument in call.keywords if argument.arg}
            )
