"""A fit, in three steps: embed the samples, solve a head, and calibrate the rule."""

import time
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch

from hcl_mm.checkpoint import StoredModel
from hcl_mm.classifier.backbone_choice import with_large_backbone
from hcl_mm.classifier.calibrating import calibrate, goal_of, held_out_of, predict_held_out
from hcl_mm.classifier.embedding import choose_encoder, embed_samples
from hcl_mm.classifier.hold_out import can_score, folds, parts_in, scenes_in, training_rows
from hcl_mm.classifier.model import Model
from hcl_mm.classifier.openmmlab import load_bridge
from hcl_mm.classifier.planning import STRENGTHS, build_encoder
from hcl_mm.classifier.reading import Boxes, check_has_groups, read_labelled, reading_of
from hcl_mm.classifier.regrouping import fresh_renames
from hcl_mm.classifier.result import FitResult, add_test_scores, data_notes, held_out_result
from hcl_mm.classifier.scoring import evaluate, to_score
from hcl_mm.classifier.solving import Solution, announce_rows_plan, solve, targets_of
from hcl_mm.classifier.succession import (
    check_keeps_classes,
    class_successors,
    compare_with,
    holds_network,
    notes_on,
    recipe_after,
    with_todays_digests,
)
from hcl_mm.classifier.training_set import TrainingSet, training_set
from hcl_mm.classifier.tuning import fine_tune_split, fine_tuned
from hcl_mm.classifier.workspace import Workspace
from hcl_mm.decision.blocks import by_blocks
from hcl_mm.decision.held_out import HeldOut
from hcl_mm.decision.promise import ASSURANCE, check_enough
from hcl_mm.encoders.backbones import portable_name
from hcl_mm.encoders.encoder import Encoder
from hcl_mm.encoders.joined import JoinedEncoder
from hcl_mm.encoders.names import embed_names
from hcl_mm.encoders.precision import choose_precision
from hcl_mm.errors import HclError
from hcl_mm.formats.taxonomy.taxonomy import TaxonomyLayout
from hcl_mm.heads.head import head_from_names
from hcl_mm.heads.judging import class_scores
from hcl_mm.heads.network_blend import SHARES
from hcl_mm.hierarchy import LabelSpace
from hcl_mm.recipe import TEXT_BACKBONE, Recipe
from hcl_mm.samples import SampleTable
from hcl_mm.samples.classes import over_own_classes
from hcl_mm.samples.contents import content_ids
from hcl_mm.samples.inputs import Inputs
from hcl_mm.samples.loading import Data, DataReader
from hcl_mm.samples.parts import starved_by_folds
from hcl_mm.samples.provenance import Provenance
from hcl_mm.samples.survey import warn_of_untrained
from hcl_mm.samples.trees import check_renames


@dataclass(frozen=True, kw_only=True)
class FitInputs:
    """What a fit is given beside its recipe. The fields are arguments of :meth:`Classifier.fit`."""

    data: Data = None
    val: Data = None
    test: Data = None
    unlabelled: Inputs = None
    boxes: Boxes = None
    previous: Model | None = None
    drop_classes: bool = False
    score_training_data: bool = False


class Fitted(NamedTuple):
    """A ``model``, the ``result`` to report, and its predictions for ``held_out`` samples, if there were any."""

    model: Model
    result: FitResult
    held_out: HeldOut | None


def fit_model(inputs: FitInputs, given: Recipe, workspace: Workspace) -> Fitted:
    """Without data, the model knows the taxonomy's classes by their names alone."""
    start = time.perf_counter()
    previous = inputs.previous
    recipe = given if previous is None else recipe_after(previous, given)
    recipe = replace(recipe, preset=recipe.preset or 'standard', seed=recipe.seed or 0)
    recipe.check()
    goal_of(recipe)
    if workspace.log_to:
        load_bridge().require_logger(workspace.log_to)
    earlier_classes = () if previous is None else previous.space.node_names
    reader = DataReader(recipe.hierarchy, reading_of(recipe, given, inputs.boxes), earlier_classes)
    if inputs.data is None:
        fitted = _from_names(inputs, reader, recipe, workspace)
    else:
        fitted = _from_samples(inputs, reader, recipe, given, workspace, start)
    fitted.result.seconds = time.perf_counter() - start
    return fitted


def _from_samples(
    inputs: FitInputs, reader: DataReader, recipe: Recipe, given: Recipe, workspace: Workspace, start: float
) -> Fitted:
    previous = inputs.previous
    everything = reader.read(inputs.data, inputs.val, inputs.test)
    written = [name for source in reader.given for name in source.table.classes]
    renames = given.rename if previous is None else fresh_renames(previous, given.rename)
    check_renames(renames, [*written, *reader.earlier_classes, *reader.given_names], 'The renames')
    recipe = _as_read(recipe, reader, everything)
    if previous is not None:
        previous = with_todays_digests(previous, everything)
        inputs = replace(inputs, previous=previous)
    earlier = None if previous is None else previous.stored.provenance

    def divide(every_leaf: bool) -> TrainingSet:
        return training_set(
            everything, reader, recipe, unlabelled=inputs.unlabelled, earlier=earlier, every_leaf=every_leaf
        )

    data = divide(every_leaf=False)
    _check(data, inputs, recipe, given)
    notes = data_notes(data, reader)

    # 1. Embed
    encoder = split = plan = None
    if data.table.items is not None:
        holder = previous if previous and holds_network(previous, recipe, given) else None
        name, encoder = choose_encoder(data, recipe, workspace, holder)
        if encoder.reads_texts and data.space.activation == 'softmax':  # it knows a class by its name alone
            data = divide(every_leaf=True)
        split, split_notes = fine_tune_split(encoder, data, recipe, goal_of(recipe))
        plan = embed_samples(name, encoder, data, split, recipe, workspace, start)
        encoder = plan.cache.encoder
        notes += split_notes
    if encoder is None or not encoder.reads_texts:
        warn_of_untrained(_untrained(data), data.table.source)

    # 2. Solve
    if encoder is None:
        announce_rows_plan(data, recipe, workspace)
    frozen = solution = solve(data, encoder, folds(data.table), training_rows(data.table), recipe, workspace.device)
    fine_tune = None
    if split and plan and plan.epochs:
        fine_tune = load_bridge().FineTune(name, plan, data.table, data.space, split, recipe, workspace)
        solution, note = fine_tuned(fine_tune, plan, data, split, frozen, recipe, workspace)
        notes.append(note)
    elif split:
        notes.append('The time limit left no room for a fine-tune.')
    tuned = solution.encoder if solution is not frozen and isinstance(solution.encoder, Encoder) else None
    if encoder is not None and recipe.preset == 'best':
        splits = [split] if split and tuned else folds(data.table)
        solution, blend_notes = with_large_backbone(solution, splits, data, recipe, workspace, start)
        notes += blend_notes
    if encoder is not None:
        recipe = replace(recipe, backbone=portable_name(name), size=encoder.settings.resize.size)

    # 3. Calibrate
    model = _assemble(data, solution, frozen, tuned, recipe)
    held = None
    if len(solution.held):
        rows = solution.held.numpy()
        is_starved = starved_by_folds(data.table, parts_in(data.table))[rows]
        held = held_out_of(model, data.table.take(rows), solution.probs, solution.held_familiarity, is_starved)
        held = replace(held, choices=model.stored.choices or 1)
        calibrate(model, held, recipe)

    result = held_out_result(model, data, solution, frozen)
    result.notes[:0] = notes + ([] if previous is None else notes_on(previous, data, recipe))
    if len(data.test):
        add_test_scores(result, model, data.test, reader.inner_labels, inputs.score_training_data)
    if previous is not None:
        result.previous = compare_with(previous, data, solution, class_successors(previous, data.space, recipe.rename))
    if fine_tune is not None:
        fine_tune.clean_up()
    return Fitted(model, result, held)


def _as_read(recipe: Recipe, reader: DataReader, table: SampleTable) -> Recipe:
    """With what reading settled, and a later command must not settle anew."""
    reading = {name: value for name, value in recipe.reading.items() if name not in TaxonomyLayout.options()}
    if group := next(filter(None, (source.annotations.layout.group for source in reader.given)), None):
        reading.setdefault('group', group)
    if table.nominal_columns:
        reading['nominal_columns'] = list(table.nominal_columns)
    recipe = replace(recipe, per=recipe.per or reader.given[0].annotations.visit_column)
    return replace(recipe, hierarchy=reader.tree, reading=reading, crops=True if table.has_boxes else recipe.crops)


def _check(data: TrainingSet, inputs: FitInputs, recipe: Recipe, given: Recipe) -> None:
    """Refuse now what would fail after the long part."""
    source = data.table.source
    if data.table.items is None and (recipe.backbone or recipe.size or inputs.unlabelled is not None):
        raise HclError(f'{source}: holds feature rows. Drop --backbone, --size and --unlabelled.')
    data.space.nodes_of(recipe.ignore or (), '--ignore')
    if recipe.hcl and data.space.hierarchy.depth < 2:
        raise HclError('--hcl needs a hierarchy. Give one with --hierarchy, or drop the flag.')
    if inputs.unlabelled is not None and data.space.activation != 'softmax':
        raise HclError(f'{source}: has several labels a sample, and --unlabelled needs one. Drop the flag.')
    if inputs.previous is not None:
        check_has_groups(inputs.previous, data.table, given)
    if inputs.previous is not None and not inputs.drop_classes:
        check_keeps_classes(inputs.previous, data, class_successors(inputs.previous, data.space, recipe.rename))
    if recipe.accuracy is not None:
        check_enough(scenes_in(data.table), recipe.accuracy, recipe.assurance or ASSURANCE)


def _untrained(data: TrainingSet) -> list[str]:
    """The classes that only the validation data has."""
    trained, validated = (data.table.of_split(split).labels.sum(axis=0) > 0 for split in ('train', 'val'))
    return [data.space.classes[column] for column in np.flatnonzero(validated & ~trained)]


def _assemble(data: TrainingSet, solution: Solution, frozen: Solution, tuned: Encoder | None, recipe: Recipe) -> Model:
    """The model, with all that it remembers, and as yet without a rule. ``tuned`` is a fine-tune that was kept."""
    table = data.table
    choices = (
        1 + len(STRENGTHS) * (tuned is not None) + (len(SHARES) - 1) * (solution.encoder not in (frozen.encoder, tuned))
    )
    trained = table.take(solution.train.numpy())
    answers = np.full(len(table), -1)
    answers[solution.held.numpy()] = by_blocks(lambda probs: probs.argmax(1), solution.probs).numpy()
    provenance = replace(
        Provenance.of(trained, recipe.by_looks),
        contents=content_ids(table),
        parts=parts_in(table),
        labels=_deepest_nodes(table, data.space),
        answers=np.where(can_score(table), answers, -1),
    )
    stored = StoredModel(
        source='The model',
        classes=data.space.classes,
        activation=data.space.activation,
        hierarchy=data.space.hierarchy,
        counts=tuple(trained.counts().tolist()),
        provenance=provenance,
        class_scores=class_scores(solution.probs, targets_of(table, data.space).take(solution.held)),
        feature_names=table.feature_names,
        chosen_on='val' if choices > 1 else None,
        choices=choices if choices > 1 else None,
        method=_method(solution, recipe, tuned),
        recipe=recipe,
        is_fine_tuned=tuned is not None,
        weights_digest=frozen.encoder.settings.digest if isinstance(frozen.encoder, Encoder) else None,
        unlabelled=len(data.unlabelled),
    )
    return Model.solved(stored, solution.encoder, solution.head, solution.familiarity)


def _method(solution: Solution, recipe: Recipe, tuned: Encoder | None) -> str:
    if solution.encoder is None:
        return solution.name
    papers = ['HCL'] * bool(recipe.hcl) + ['difficulty weights'] * bool(recipe.difficulty)
    state = ' with '.join(filter(None, ['fine-tuned', ' and '.join(papers)]))
    members = solution.encoder.members if isinstance(solution.encoder, JoinedEncoder) else [solution.encoder]
    networks = [f'{member.name}, {state if member is tuned else "frozen"}' for member in members]
    return ', and '.join([*networks, solution.name])


def _deepest_nodes(table: SampleTable, space: LabelSpace) -> np.ndarray:
    """``(N,)``; -1 for a sample with no true node."""
    depths = table.over(space.hierarchy, range(len(table.classes))).labels.multiply(space.hierarchy.depths).tocsr()
    return np.where(np.diff(depths.indptr) > 0, np.asarray(depths.argmax(axis=1)).ravel(), -1)


def _from_names(inputs: FitInputs, reader: DataReader, recipe: Recipe, workspace: Workspace) -> Fitted:
    tree = reader.tree
    if tree is None or inputs.previous is not None and inputs.previous.stored.provenance is not None:
        raise HclError('There is nothing to fit. Give labelled data, or only a taxonomy with --hierarchy.')
    if inputs.unlabelled is not None or recipe.changes_loss:
        raise HclError('--unlabelled, --hcl and --difficulty need some labelled photos too. hcl-mm suggest picks them.')
    if recipe.accuracy is not None and inputs.val is None:
        raise HclError('A promised accuracy needs labelled photos to be measured on. Give them with --val.')
    name = recipe.backbone or TEXT_BACKBONE
    encoder: Encoder = build_encoder(name, recipe.size, [], recipe.weights, workspace.device)
    if not encoder.reads_texts:
        raise HclError(f'{name}: reads no text, so it needs labelled photos. Give some, or use {TEXT_BACKBONE}.')
    encoder = choose_precision(encoder, [], 0, recipe.int8)
    space = LabelSpace.fit(tree, [tree.names[leaf] for leaf in tree.leaves], 'softmax')
    given = recipe
    recipe = replace(recipe, hierarchy=tree, backbone=portable_name(name), size=encoder.settings.resize.size)
    method = f'{encoder.name}, frozen, and the class names alone'
    stored = StoredModel('The model', space.classes, 'softmax', space.hierarchy, method=method, recipe=recipe)
    stored = replace(stored, weights_digest=encoder.settings.digest)
    model = Model.solved(stored, encoder, head_from_names(embed_names(encoder, space), encoder.widths), None)
    result = FitResult(method)
    held = None
    if inputs.val is not None:
        written, inner_labels = read_labelled(model, inputs.val, 'val', given, inputs.boxes)
        table = over_own_classes(written, space, True, inner_labels, tree)
        result.validation = evaluate(to_score(model, table))
        result.held_out = f'{len(table):,} validation samples'
        held, unused = predict_held_out(model, table, 'val', recipe.by_looks)
        held = replace(held, is_validation=torch.ones(len(held), dtype=torch.bool))
        result.unused += unused
        calibrate(model, held, recipe)
    if inputs.test is not None:
        add_test_scores(result, model, *read_labelled(model, inputs.test, 'test', given, inputs.boxes), False)
    return Fitted(model, result, held)
