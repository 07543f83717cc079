"""The report of a model's mistakes."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import torch

from hcl_mm.apis.subjects import is_model, open_config, open_model
from hcl_mm.classifier.auditing import Suspect, audit_pool, contradicted_labels
from hcl_mm.classifier.hold_out import divided
from hcl_mm.classifier.model import Model
from hcl_mm.classifier.predicting import Predictor
from hcl_mm.classifier.scoring import Scored, is_single_label, predict_samples, read_to_score, to_score
from hcl_mm.encoders.encoder import Encoder
from hcl_mm.formats.classes import ClassesLike
from hcl_mm.heads.scaling import as_tensor
from hcl_mm.hierarchy import HierarchyLike
from hcl_mm.recipe import Recipe
from hcl_mm.reports.mistakes import MistakesReport, MistakesSummary
from hcl_mm.reports.promise import promise_text
from hcl_mm.reports.tables import is_page, write_table
from hcl_mm.samples import SampleTable
from hcl_mm.samples.trees import read_renames
from hcl_mm.samples.unused import tell_of_unused
from hcl_mm.type_aliases import Overrides, ReadingOptions


class ReportSummary(MistakesSummary):
    """What the page shows, with the name of the ``split`` and the number of ``samples`` that were scored."""

    split: str
    samples: int


def report(
    config: Any,
    checkpoint: Any,
    out: str | Path,
    split: Literal['train', 'val', 'test'] | None = None,
    hierarchy: HierarchyLike | None = None,
    classes: ClassesLike | None = None,
    options: Overrides | None = None,
    *,
    files: str | Path | None = None,
    reading: ReadingOptions | None = None,
    crops: bool | None = None,
    boxes: str | Path | None = None,
    min_detection: float | None = None,
    per: str | None = None,
    rename: str | Path | None = None,
    ignore: Sequence[str] | None = None,
    scenes: bool | None = None,
    score_training_data: bool = False,
    device: str | None = None,
) -> ReportSummary:
    """Write a page of how good the answers are, the worst classes, confusions and labels to check; or a table.

    The table has a row for each node: ``label``, ``path``, ``level``, ``leaf``, ``samples``, ``predicted``, and in
    percent ``precision``, ``recall`` and ``f1``. With one label a sample, they are those of its best leaf.

    Args:
        config: A ``Classifier``, a saved model, or a config.
        checkpoint: Labelled data if the first argument is a model, or a checkpoint if it is a config.
        out: A page (.html), or a table with a row for each node (.csv). The photos that the page links to go to
            NAME-review.html, where their labels can be corrected.
        split: The split to report on, if the config or the data has splits. By default it is ``'test'``, or ``'val'``
            for a config with no test data.
        hierarchy: With a config: a taxonomy to use in place of the checkpoint's and the config's, or where they have
            none.
        classes: With a config: each output's node, in order, if the data set's class names are missing or do not match.
            With data: a file of class names, for labels that are indices.
        options: With a config: changes to it by dotted key.
        files: The folder with the images or clips that a table names; by default the table's folder.
        reading: How to read the tables, where their content is misread. The keys are the names of the command's flags,
            as in ``{'group': 'patient'}``.
        crops: Whether each of the data's own boxes is a sample, or each whole photo; by default as in training.
        boxes: A detector's file with the boxes of the photos: MegaDetector's, SpeciesNet's, or COCO results.
        min_detection: The confidence from which a detector's box counts; by default as in training, or 0.2.
        per: Score visits: the column that names them, ``scene`` for bursts, or ``none``; by default as in training.
        rename: A table of ``old,new`` class names, which renames and merges classes in the labels and in the model.
        ignore: Nodes that the table and the scores of tags leave out; by default as in training.
        scenes: Whether photos that look like training photos are left out; by default as in training.
        score_training_data: Leave nothing out, as a published split asks.
        device: Where to compute, such as ``cpu`` or ``cuda:1``; by default a GPU if one works.

    Returns:
        The page's ``figures``, ``confusions`` and ``doubtful`` labels.
    """
    wants_page = is_page(out)
    given = Recipe(scenes=scenes, crops=crops, min_detection=min_detection, per=per, rename=read_renames(rename or {}))
    is_calibration_data = False
    if is_model(config):
        model = open_model(config, hierarchy, options, device)
        given = replace(given, files=files, classes=str(classes) if classes else None, reading=dict(reading or {}))
        split_name: str = split or 'test'
        scored = read_to_score(model, checkpoint, split_name, given, boxes, score_training_data)
    else:
        configured = open_config(config, checkpoint, split, hierarchy, classes, options, given, boxes, device)
        model, split_name = configured.model, configured.split
        score_training_data |= bool(configured.cfg.get('score_training_data'))
        calibration = model.stored.calibration
        is_calibration_data = calibration is not None and configured.same_data(split_name, calibration['split'])
        scored = to_score(model, configured.samples, given.over(model.recipe).by_looks, score_training_data)
    model = scored.model
    predictions = predict_samples(model, scored.table)
    samples = predictions.table
    if scored.is_unseen or samples.visits is not None:
        suspects = contradicted_labels(samples, predictions.probs, model.rule)
    else:
        suspects = _audited(model, samples)
    ignored = model.space.nodes_of((model.recipe.ignore or ()) if ignore is None else ignore, '--ignore')
    findings = MistakesReport(model, predictions, is_single_label(model, samples), suspects, ignored)
    if wants_page:
        findings.write_page(out, _notes(scored, len(samples), is_calibration_data))
    else:
        write_table(out, findings.mistakes.table().drop(index=ignored))
    tell_of_unused(scored.table.unused, scored.table.source)
    return {'split': split_name, 'samples': len(samples), **findings.summary()}


def _notes(scored: Scored, count: int, is_calibration_data: bool) -> list[str]:
    model, table, seen, is_unseen = scored
    notes = [f'{model.source} on {count:,} {"samples" if table.visits is None else "visits"} of {table.source}.']
    if not is_unseen:
        audited = ' The labels to check come from an audit, in which no sample is judged by a head that saw it.'
        notes.append(
            f'The model was trained on {seen:,} of the samples, so it does better here than it will on new ones.'
            + audited * (table.visits is None)
        )
    elif seen:
        notes.append(f'Another {seen:,} are left out, as the model was trained on them, their scenes or their groups.')
    if calibration := model.stored.calibration:
        notes.append(promise_text(calibration))
    if is_calibration_data:
        notes.append('This config calibrates on the samples of this page, so they cannot put that to the test.')
    return notes


def _audited(model: Model, samples: SampleTable) -> list[Suspect]:
    """A model agrees with the labels that it learned, so they are audited on its features."""
    space = model.space
    classes = space.hierarchy.names[: len(space.classes)]
    is_softmax = space.activation == 'softmax'
    fitted = samples.fitted(classes, is_softmax, 'unknown' if is_softmax else 'class')
    pool = divided(replace(fitted, splits=None), model.recipe.by_looks)
    if samples.items is None:
        return audit_pool(pool, space, lambda rows: as_tensor(samples.features[rows]), None)
    features = torch.cat([outputs.features for outputs in Predictor(model, cache=True).outputs(samples)])
    encoder = model.encoder
    widths = encoder.widths if isinstance(encoder, Encoder) else (features.shape[1],)
    return audit_pool(pool, space, lambda rows: features[rows], widths, 2 if encoder.motion else 1)
