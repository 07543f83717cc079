"""The names of the classes that a pure-Python config imports, so that the rest of hcl_mm sees one kind of config."""

from collections.abc import Iterator, Mapping
from typing import Any

from mmengine import registry
from mmengine.config import Config, ConfigDict
from mmengine.registry import Registry

from hcl_mm.io.paths import PROJECTS

_SELF_REGISTERING = ('torch', 'torchvision', 'mmengine', 'mmcv', 'mmpretrain', 'hcl_mm', *PROJECTS)


def type_name(target: Any, scope: str = 'mmpretrain') -> str:
    """The text that a config's ``type`` needs to build a class or function; its import path if it is not registered."""
    for root in vars(registry).values():
        if not isinstance(root, Registry):
            continue
        for holder in _with_children(root):
            names = [name for name, entry in holder.module_dict.items() if entry is target]
            if not names:
                continue
            name = target.__name__ if target.__name__ in names else names[0]
            if root.children.get(scope, root).get(name) is target:
                return name
            return f'{holder.scope}.{name}'
    return f'{target.__module__}.{target.__qualname__}'


def with_type_names(cfg: Config) -> Config:
    """A pure-Python config as one in MMEngine's text style, in which each ``type`` is a name."""
    # Reading a value imports it, and each class has to be registered before any is named.
    variables = _rebuilt({key: cfg[key] for key in cfg.to_dict()})
    parts = list(typed_parts(variables))
    if not variables.get('default_scope'):
        package = getattr(variables.get('model', {}).get('type'), '__module__', '').partition('.')[0]
        variables['default_scope'] = package if package in PROJECTS else 'mmpretrain'
    modules = set()
    for part in parts:
        if callable(part['type']):
            modules.add(part['type'].__module__)
            part['type'] = type_name(part['type'], variables['default_scope'])
    user_modules = sorted(name for name in modules if name.partition('.')[0] not in _SELF_REGISTERING)
    if user_modules:
        custom_imports = variables.get('custom_imports') or {}
        listed = custom_imports.get('imports') or []
        if isinstance(listed, str):
            listed = [listed]
        variables['custom_imports'] = custom_imports | {'imports': list(dict.fromkeys([*listed, *user_modules]))}
    return Config(ConfigDict(variables), filename=cfg.filename)


def typed_parts(value: Any) -> Iterator[Any]:
    """Every dict with a ``type``, at any depth."""
    if isinstance(value, Mapping):
        if 'type' in value:
            yield value
        value = list(value.values())
    if isinstance(value, list | tuple):
        for item in value:
            yield from typed_parts(item)


def _rebuilt(value: Any) -> Any:
    """A copy in plain containers, with MMEngine's lazy imports carried out."""
    if isinstance(value, Mapping):
        return {key: _rebuilt(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(_rebuilt, value))
    return ConfigDict().build_lazy(value)


def _with_children(parent: Registry) -> Iterator[Registry]:
    yield parent
    for child in parent.children.values():
        yield from _with_children(child)
