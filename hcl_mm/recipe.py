"""Every choice that makes a model. A model keeps it, so that each later command starts from the same choices."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from hcl_mm.errors import HclError, listing
from hcl_mm.type_aliases import JsonObject, ReadingOptions

PRESETS = ('fast', 'standard', 'best')
DEFAULT_BACKBONE = 'facebook/dinov2-small'
TEXT_BACKBONE = 'timm/ViT-B-16-SigLIP2'
LARGE_BACKBONES = (TEXT_BACKBONE, 'facebook/dinov2-base')
_LABEL_ROLES = ('label_columns', 'level_columns', 'class_columns')
_PATHS = ('weights', 'files', 'classes')


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The fields are arguments of :class:`Classifier`, its ``fit`` and its ``calibrate``. None leaves one open."""

    hierarchy: Any = None
    rename: Mapping[str, str] = field(default_factory=dict)
    reading: ReadingOptions = field(default_factory=dict)
    files: str | Path | None = None
    classes: str | Path | None = None
    inner_labels: str | None = None
    crops: bool | None = None
    min_detection: float | None = None
    per: str | None = None
    scenes: bool | None = None
    seed: int | None = None
    ignore: Sequence[str] | None = None
    preset: str | None = None
    backbone: str | None = None
    size: int | None = None
    weights: str | None = None
    int8: bool | None = None
    hcl: bool | None = None
    difficulty: bool | None = None
    time_limit: float | None = None
    accuracy: float | None = None
    assurance: float | None = None
    precision: float | None = None
    f1: bool | None = None
    false_alarms: float | None = None

    @property
    def by_looks(self) -> bool:
        """Whether photos that look alike are one scene."""
        return self.scenes is not False

    @property
    def changes_loss(self) -> bool:
        """Whether training is to use one of the two papers."""
        return bool(self.hcl or self.difficulty)

    def check(self) -> None:
        """Refuse choices that no fit can follow."""
        if self.preset not in (None, *PRESETS):
            raise HclError(f'The preset must be one of {listing(PRESETS)}, and not {self.preset!r}.')
        if self.time_limit is not None and not self.time_limit > 0:
            raise HclError(f'The time limit must be a number of minutes above 0, and not {self.time_limit}.')
        if self.size is not None and self.size < 1:
            raise HclError(f'The size must be a number of pixels, such as 112, and not {self.size}.')
        if self.weights and not self.backbone:
            raise HclError(f'{self.weights}: say which network these weights are for, with --backbone.')
        if self.preset == 'fast' and self.changes_loss:
            raise HclError('--hcl and --difficulty need a network to train, and --preset fast has none. Drop one.')

    def chosen(self) -> dict[str, Any]:
        """The fields that are not left open."""
        values = {entry.name: getattr(self, entry.name) for entry in fields(self)}
        return {name: value for name, value in values.items() if value is not None and value != {}}

    def over(self, earlier: 'Recipe | None') -> 'Recipe':
        """An earlier recipe with these choices. What belonged to a choice that changes goes with it."""
        if earlier is None:
            return self
        turns_best = self.preset == 'best' != earlier.preset
        if self.backbone not in (None, earlier.backbone) or turns_best and self.backbone is None:
            earlier = replace(earlier, backbone=None, size=None, weights=None)
        if self.preset == 'fast':
            earlier = replace(earlier, hcl=None, difficulty=None)
        if self.changes_loss and earlier.preset == 'fast':
            earlier = replace(earlier, preset=None)
        if self.precision is not None or self.f1:
            earlier = replace(earlier, accuracy=None, assurance=None)
        if self.accuracy is not None or self.precision is not None or self.f1:
            earlier = replace(earlier, precision=None, f1=None)
        reading = dict(earlier.reading)
        if self.reading.keys() & _LABEL_ROLES:
            reading = {name: value for name, value in reading.items() if name not in _LABEL_ROLES}
        chained = {old: self.rename.get(new, new) for old, new in earlier.rename.items()}
        merged: dict[str, Any] = {'reading': reading | dict(self.reading), 'rename': chained | dict(self.rename)}
        return replace(earlier, **self.chosen() | merged)

    def differences(self, earlier: 'Recipe') -> list[str]:
        """Each choice that is another than before, in words."""
        now, before = (recipe.chosen() | dict(recipe.reading) for recipe in (self.portable(), earlier))
        names = [name for name in {**before, **now} if name not in ('reading', 'rename', 'hierarchy')]
        lines = [
            f'{name.replace("_", "-")} is {now.get(name, "the default")}, and was {before.get(name, "the default")}'
            for name in names
            if now.get(name) != before.get(name)
        ]
        if renamed := [old for old, new in self.rename.items() if earlier.rename.get(old) != new]:
            lines.append(f'{listing(renamed)} renamed')
        if self.hierarchy != earlier.hierarchy:
            lines.append('the taxonomy has changed')
        return lines

    def portable(self) -> 'Recipe':
        """With paths that say nothing of this machine: below the current folder, or else only the last name."""
        paths: dict[str, Any] = {name: _portable(getattr(self, name)) for name in _PATHS}
        return replace(self, **paths)

    def to_record(self) -> JsonObject:
        """Plain data, as checkpoints hold it. ``hierarchy`` must be a ``Hierarchy``, or None."""
        hierarchy = None if self.hierarchy is None else self.hierarchy.to_dict()
        values = {name: _plain(value) for name, value in self.portable().chosen().items()}
        return values | {'hierarchy': hierarchy}


def _portable(path: str | Path | None) -> str | None:
    if path is None or str(path).startswith('hf://'):
        return None if path is None else str(path)
    whole = Path(str(path).removeprefix('safetensors://')).expanduser().resolve()
    here = Path.cwd().resolve()
    return whole.relative_to(here).as_posix() if whole.is_relative_to(here) and here.parent != here else whole.name


def _plain(value: Any) -> Any:
    """NumPy's numbers, as a grid search gives them, would not load."""
    if isinstance(value, Mapping):
        return {str(key): _plain(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return value.item() if hasattr(value, 'item') else value
