"""The public surface as data. Run it on a release to write that release's sample: python tests/surface.py FILE"""

import importlib
import inspect
import json
import sys

MODULES = ('', '.hierarchy', '.functional', '.formats', '.difficulty', '.datasets', '.models', '.evaluation', '.engine')


def arguments(function):
    """Each argument's name, kind and default."""
    found = [own for own in inspect.signature(function).parameters.values() if own.name not in ('self', 'cls')]
    return [[own.name, own.kind.name, None if own.default is own.empty else repr(own.default)] for own in found]


def python_names():
    names = {}
    for suffix in (*MODULES, '.nn', '.apis'):
        module = importlib.import_module(f'hcl_mm{suffix}')
        for name in module.__all__:
            value = getattr(module, name)
            if inspect.isfunction(value) or (inspect.isclass(value) and not issubclass(value, Exception)):
                names[f'{module.__name__}:{name}'] = arguments(value)
    for path, methods in {
        'hcl_mm:Hierarchy': 'from_file from_edges from_paths flat from_dict to_dict to_file has index indices path',
        'hcl_mm.hierarchy:LabelSpace': 'fit nodes_of',
        'hcl_mm.functional:Curriculum': 'update blend state_dict load_state_dict',
        'hcl_mm.difficulty:DifficultyWeights': 'values to_dict to_file from_dict from_file',
        'hcl_mm.difficulty:FeatureCache': 'read',
        'hcl_mm.models:BoundLoss': 'bind compute forward space_for',
        'hcl_mm.models:HierarchicalCurriculumLoss': 'bind forward select',
        'hcl_mm.models:HierarchicalClsHead': 'bind loss scores',
        'hcl_mm.evaluation:BatchMetric': 'add take_state bind process evaluate',
        'hcl_mm.apis:Inferencer': '__call__ scores spans',
        'hcl_mm.nn:HCLoss': 'forward step',
    }.items():
        owner = getattr(importlib.import_module(path.partition(':')[0]), path.partition(':')[2])
        names |= {f'{path}.{method}': arguments(getattr(owner, method)) for method in methods.split()}
    return names


def flags(parser, name='hcl-mm'):
    yield from (f'{name} {flag}' for action in parser._actions for flag in action.option_strings)
    for action in parser._subparsers._group_actions if parser._subparsers else ():
        for command, inner in action.choices.items():
            yield from flags(inner, f'{name} {command}')


def surface():
    from hcl_mm import registry
    from hcl_mm.cli import build_parser

    python = python_names()
    registered = [f'{kind} {name}' for kind in registry.__all__ for name in getattr(registry, kind).module_dict]
    return {'python': python, 'registered': sorted(registered), 'flags': sorted(flags(build_parser()))}


if __name__ == '__main__':
    found = surface()
    lines = [f'  {json.dumps(name)}: {json.dumps(own)}' for name, own in found.pop('python').items()]
    with open(sys.argv[1], 'w') as file:
        file.write(json.dumps(found)[:-1] + ', "python": {\n' + ',\n'.join(lines) + '\n}}\n')
