"""An MkDocs hook that makes the reference from the command line's help and from the docstrings."""

import argparse
import re
from collections.abc import Iterator
from importlib import import_module
from typing import Any

from hcl_mm.cli import TASKS, build_parser

PYTHON_MODULES = ('hcl_mm', 'hcl_mm.apis', 'hcl_mm.nn', 'hcl_mm.functional', 'hcl_mm.difficulty', 'hcl_mm.formats')
RESULTS = (
    'hcl_mm.classifier.result.FitResult',
    'hcl_mm.decision.held_out.Calibration',
    'hcl_mm.hierarchy.space.LabelSpace',
)
CONFIG_MODULES = {'Models and losses': 'models', 'Data': 'datasets', 'Hooks': 'engine', 'Metrics': 'evaluation'}
_ROLE = re.compile(r':(?:class|func|meth|attr|data|mod):<code>')


def commands_page() -> str:
    """Each command's help, by task."""
    commands = _subcommands(build_parser())
    lines = ['# Commands']
    for task, names in TASKS.items():
        lines.append(f'## {task}')
        for name in names:
            for parser in _subcommands(commands[name]).values() or [commands[name]]:
                lines += [f'### {parser.prog}', f'```text\n{parser.format_help()}```']
    return '\n\n'.join(lines)


def python_page() -> str:
    """The public functions and classes."""
    lines = ['# Python', 'These names are public. Anything else may change between releases.']
    for module in PYTHON_MODULES:
        lines += [f'## {module}', *_entries(module)]
    return '\n\n'.join([*lines, '## What they return', *(f'::: {name}' for name in RESULTS)])


def configs_page() -> str:
    """The registered classes."""
    lines = ['# Names for configs', "In a config, each of these is `type='hcl_mm.NAME'`, with no import."]
    for title, module in CONFIG_MODULES.items():
        lines += [
            f'## {title}',
            *(f'{entry}\n    options: {{members: false}}' for entry in _entries(f'hcl_mm.{module}')),
        ]
    return '\n\n'.join(lines)


def on_files(files: Any, config: Any) -> Any:
    """Add the three pages."""
    from mkdocs.structure.files import File

    for name, page in (('commands', commands_page), ('python', python_page), ('configs', configs_page)):
        files.append(File.generated(config, f'reference/{name}.md', content=page()))
    return files


def on_page_content(html: str, **_: Any) -> str:
    """Show a docstring's cross-reference as plain code."""
    return _ROLE.sub('<code>', html)


def _subcommands(parser: argparse.ArgumentParser) -> dict[str, argparse.ArgumentParser]:
    return next((action.choices for action in parser._actions if isinstance(action, argparse._SubParsersAction)), {})


def _entries(module_name: str) -> Iterator[str]:
    module = import_module(module_name)
    for name in sorted(module.__all__):
        value = getattr(module, name)
        yield f'::: {value.__module__}.{value.__name__}'
        if value.__name__ != name:
            yield f'This is `{module_name}.{name}`.'
