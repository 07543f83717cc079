"""Reading new data for a model as its training data was read, unless the user says otherwise."""

from dataclasses import replace
from pathlib import Path

from hcl_mm.classifier.model import Model
from hcl_mm.errors import HclError
from hcl_mm.formats.options import NONE
from hcl_mm.recipe import Recipe
from hcl_mm.samples import SampleTable
from hcl_mm.samples.checks import readable
from hcl_mm.samples.inputs import InputReader, Inputs
from hcl_mm.samples.loading import Data, DataReader
from hcl_mm.samples.reading import Reading
from hcl_mm.samples.visits import with_visits

Boxes = str | Path | None


def reading_of(recipe: Recipe, given: Recipe, boxes: Boxes) -> Reading:
    """How a recipe reads data. What ``given`` leaves open of it comes from a model."""
    remembered = (recipe.chosen().keys() - given.chosen().keys()) | (recipe.reading.keys() - given.reading.keys())
    return Reading(
        options=recipe.reading,
        files=recipe.files,
        classes=recipe.classes,
        inner_labels=recipe.inner_labels,
        crops=True if boxes and given.crops is None else recipe.crops,
        boxes=boxes,
        min_detection=recipe.min_detection,
        renames=recipe.rename,
        remembered=frozenset(remembered),
    )


def read_labelled(model: Model, data: Data, split: str, given: Recipe, boxes: Boxes = None) -> tuple[SampleTable, str]:
    """Samples to score a model on, with their labels as written; and what a label at an inner node means."""
    earlier = model.recipe
    if earlier.classes and not Path(earlier.classes).is_file():
        options = {name: value for name, value in earlier.reading.items() if name != 'first_index'}
        earlier = replace(earlier, classes=None, reading=options)
    recipe = given.over(earlier)
    reader = DataReader(reading=replace(reading_of(recipe, given, boxes), options=_of_tables(recipe)))
    table = reader.read_split(data, split, model.space.hierarchy).with_features(model.stored.columns)
    return with_visits(readable(table), recipe.per), reader.inner_labels


def input_reader(
    model: Model, given: Recipe, boxes: Boxes = None, frames: bool = False, bgr: bool = False
) -> InputReader:
    """For inputs to predict on. The training photos' folder is not remembered, as new ones may have their names."""
    recipe = given.over(replace(model.recipe, files=None, classes=None))
    return InputReader(
        reading=replace(reading_of(recipe, given, boxes), options=_of_tables(recipe)),
        takes_pictures=model.takes_pictures,
        width=len(model.head.centre) if model.takes_rows else None,
        feature_names=model.stored.columns,
        frames=frames,
        bgr=bgr,
    )


def read_inputs(model: Model, inputs: Inputs, given: Recipe, boxes: Boxes = None, frames: bool = False) -> SampleTable:
    """Inputs of one kind, with the visits that ``given`` or the model asks for."""
    return with_visits(input_reader(model, given, boxes, frames).table(inputs), given.over(model.recipe).per)


def check_has_groups(model: Model, table: SampleTable, given: Recipe) -> None:
    """A model that held out whole groups would get too high a score or promise from data that names none."""
    provenance = model.stored.provenance
    had_groups = provenance is not None and len(provenance.groups) > 0
    if had_groups and given.reading.get('group') != NONE and not any(table.groups or ()):
        column = model.recipe.reading.get('group')
        hint = (
            f'Add the column {column!r}, or name another with --group.' if column else 'Name their column with --group.'
        )
        raise HclError(
            f'{table.source}: names no groups, and {model.source} held out whole groups. {hint} With --group {NONE}, '
            'the scores do not hold for new groups.'
        )


def _of_tables(recipe: Recipe) -> dict:
    """The model has its taxonomy, so the options on that file mean nothing now."""
    reading = Reading(options=recipe.reading)
    return reading.layout.settled() | ({'encoding': reading.encoding} if reading.encoding else {})
