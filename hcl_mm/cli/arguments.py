"""A command's flags, made from the signature and the docstring of the function that does its job.

The function's source is parsed, and not imported, so that ``--help`` and a mistyped flag need no torch.
"""

import argparse
import ast
import re
from collections.abc import Collection, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

from hcl_mm.cli.common import add_options, add_output, positive, read_options
from hcl_mm.cli.reading import add_label_reading, add_taxonomy_reading, reading_of
from hcl_mm.type_aliases import Keywords

_PACKAGE = Path(__file__).parent.parent
_ENTRY = re.compile(r'^ {4}(\w+): (.*(?:\n {8}.*)*)', re.MULTILINE)
_FLAGS = {'files': ['--files', '--images'], 'previous': ['--from']}
_METAVARS = {
    'FILE': ('hierarchy', 'classes', 'boxes', 'rename', 'only', 'checked'),
    'DATA': ('val', 'test', 'examples'),
    'FOLDER': ('files', 'draw', 'work_dir'),
    'MODEL': ('previous',),
    'COLUMN': ('per', 'file_column'),
    'KEY': ('by', 'metric'),
    'NODE': ('within', 'ignore'),
    'NAME': ('backbone', 'level'),
    'P': ('min_detection',),
    'PHOTOS': ('unlabelled',),
    'MINUTES': ('time_limit',),
    'SECONDS': ('every',),
}


class Parameter(NamedTuple):
    """One of a function's, with the text of its ``annotation`` and its ``help`` from the docstring."""

    name: str
    annotation: str
    is_required: bool
    help: str


def add_job(
    parser: argparse.ArgumentParser,
    function: str,
    positionals: Mapping[str, str],
    *,
    without: Collection[str] = (),
    needs_out: bool = False,
) -> None:
    """Give a command an argument for each parameter of a function, or each field of a dataclass.

    A parameter whose type is ``Inputs`` or a ``Sequence`` takes several values, and one that is ``str | Sequence`` may
    be repeated. ``out`` becomes ``-o``, ``options`` becomes ``--cfg-options``, and ``reading`` the flags on tables.

    Args:
        parser: The command's.
        function: Such as ``'apis/counting.py:count'``.
        positionals: What the help calls each parameter that takes no flag. ``...`` after that takes several values, and
            brackets around it allow none.
        without: Parameters that only Python has.
        needs_out: Whether the command needs an output, where the function does not.
    """
    parameters = [parameter for parameter in _parameters(function) if parameter.name not in without]
    for parameter in parameters:
        name = parameter.name
        if name in positionals:
            shown = positionals[name]
            count = '*' if shown.startswith('[') else '+' if shown.endswith('...') else None
            parser.add_argument(name, nargs=count, metavar=shown.strip('[].'), help=parameter.help)
        elif name == 'out':
            add_output(parser, parameter.help, required=needs_out or parameter.is_required)
        elif name == 'options':
            add_options(parser)
        elif name == 'reading':
            add_label_reading(parser, without=[other.name for other in parameters])
            if any(other.name == 'hierarchy' for other in parameters):
                add_taxonomy_reading(parser)
        elif name != 'force':
            flags = _FLAGS.get(name, [f'--{name.replace("_", "-")}'])
            options = _options(parameter)
            options |= {'required': parameter.is_required, 'help': parameter.help}
            parser.add_argument(*flags, dest=name, default=argparse.SUPPRESS, **options)
    jobs = parser.get_default('job_parameters') or {}
    parser.set_defaults(job_parameters=jobs | {function: [parameter.name for parameter in parameters]})


def job_arguments(args: argparse.Namespace, function: str) -> Keywords:
    """What the command line gives a function. Its own defaults hold for the rest."""
    names = args.job_parameters[function]
    values = {name: value for name, value in vars(args).items() if name in names and value != []}
    if 'reading' in names:
        values['reading'] = {name: value for name, value in reading_of(args).items() if name not in names}
    if 'options' in names:
        values['options'] = read_options(args)
    return values


def _options(parameter: Parameter) -> Keywords:
    kinds = set(re.findall(r'\w+', parameter.annotation))
    if choices := re.findall(r"'([\w-]+)'", parameter.annotation) if 'Literal' in kinds else None:
        return {'choices': choices}
    if 'bool' in kinds:
        return {'action': argparse.BooleanOptionalAction if 'None' in kinds else 'store_true'}
    options: Keywords = {
        'metavar': next((shown for shown, names in _METAVARS.items() if parameter.name in names), None)
    }
    if 'int' in kinds:
        options['type'] = (lambda text: positive(text, 0)) if parameter.name == 'seed' else positive
    elif 'float' in kinds:
        options['type'] = float
    if re.search(r'\| (Sequence|list)\[', parameter.annotation):
        options['action'] = 'append'
    elif kinds & {'Inputs', 'Sequence'}:
        options |= {'nargs': '+', 'action': 'extend'}
    return options


def _parameters(function: str) -> Iterator[Parameter]:
    file, _, dotted = function.partition(':')
    node = _module(file)
    for name in dotted.split('.'):
        node = next(child for child in node.body if getattr(child, 'name', None) == name)  # type: ignore[assignment]
    texts = dict(_ENTRY.findall((ast.get_docstring(node) or '').partition('Args:\n')[2]))
    if isinstance(node, ast.FunctionDef):
        arguments = node.args
        defaults = [*[None] * (len(arguments.args) - len(arguments.defaults)), *arguments.defaults]
        declared = zip([*arguments.args, *arguments.kwonlyargs], [*defaults, *arguments.kw_defaults])
        entries = [(argument.arg, argument.annotation, default) for argument, default in declared]
    else:
        fields = [child for child in node.body if isinstance(child, ast.AnnAssign)]
        entries = [(ast.unparse(field.target), field.annotation, field.value) for field in fields]
    for name, annotation, default in entries:
        if annotation is not None and name != '_':
            text = ' '.join(texts[name].replace('``', '').replace('%', '%%').split())
            yield Parameter(name, ast.unparse(annotation), default is None, text)


@cache
def _module(file: str) -> ast.Module:
    return ast.parse((_PACKAGE / file).read_text('utf-8'))
