"""The report of a model's mistakes."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import torch

from hcl_mm.apis.subjects import is_model, open_config, open_model
from hcl_mm.classifier.auditing import Suspect, audit_pool, listed, suspicions_of
from hcl_mm.classifier.hold_out import divided
from hcl_mm.classifier.model import Model, Outputs
from hcl_mm.classifier.pooling import pool_visits
from hcl_mm.classifier.predicting import outputs_on
from hcl_mm.classifier.reading import read_labelled
from hcl_mm.classifier.scoring import Scored, for_model, is_single_label, to_score
from hcl_mm.decision.evaluation import node_truth
from hcl_mm.decision.operating import coherent_scores
from hcl_mm.encoders.encoder import Encoder
from hcl_mm.errors import HclError
from hcl_mm.formats.classes import ClassesLike
from hcl_mm.heads.scaling import take
from hcl_mm.hierarchy import HierarchyLike
from hcl_mm.labelling.suspects import usual_tag_probs
from hcl_mm.recipe import Recipe
from hcl_mm.reports.mistakes import MistakesSummary, write_mistakes
from hcl_mm.reports.promise import promise_text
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
    scenes: bool | None = None,
    score_training_data: bool = False,
    device: str | None = None,
) -> ReportSummary:
    """Write one HTML page: how good the answers are, the worst classes, confusions, and labels to check.

    Args:
        config: A ``Classifier``, a saved model, or a config.
        checkpoint: Labelled data if the first argument is a model, or a checkpoint if it is a config.
        out: The .html file to write.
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
        rename: A table of ``old,new`` class names, which takes the labels to the model's names.
        scenes: Whether photos that look like training photos are left out; by default as in training.
        score_training_data: Leave nothing out, as a published split asks.
        device: Where to compute, such as ``cpu`` or ``cuda:1``; by default a GPU if one works.

    Returns:
        The page's ``figures``, ``confusions`` and ``doubtful`` labels.
    """
    if Path(out).suffix.lower() not in ('.html', '.htm'):
        raise HclError(f'{out}: the report is a web page. End its name in .html.')
    given = Recipe(scenes=scenes, crops=crops, min_detection=min_detection, per=per, rename=read_renames(rename or {}))
    is_calibration_data = False
    if is_model(config):
        model = open_model(config, hierarchy, options, device)
        given = replace(given, files=files, classes=str(classes) if classes else None, reading=dict(reading or {}))
        split_name: str = split or 'test'
        model, table = for_model(model, *read_labelled(model, checkpoint, split_name, given, boxes))
    else:
        configured = open_config(config, checkpoint, split, hierarchy, classes, options, given, boxes, device)
        model, table, split_name = configured.model, configured.samples, configured.split
        score_training_data |= bool(configured.cfg.get('score_training_data'))
        calibration = model.stored.calibration
        is_calibration_data = calibration is not None and configured.same_data(split_name, calibration['split'])
    scored = to_score(model, table, given.over(model.recipe).by_looks, score_training_data)
    outputs = outputs_on(model, scored.table)
    is_training = not scored.is_unseen
    suspects = _audited(model, scored.table, outputs) if is_training and scored.table.visits is None else None
    samples, probs, familiarity, _ = pool_visits(scored.table, outputs.probs, outputs.familiarity, model.rule.exclusive)
    outputs = Outputs(outputs.features, probs[:], familiarity)
    if suspects is None:
        suspects = _contradicted(model, samples, outputs)
    notes = _notes(scored, len(samples), is_calibration_data)
    summary = write_mistakes(out, model, outputs, samples, is_single_label(model, samples), suspects, notes)
    tell_of_unused(scored.table.unused, table.source)
    return {'split': split_name, 'samples': len(samples), **summary}


def _notes(scored: Scored, count: int, is_calibration_data: bool) -> list[str]:
    model, table, seen, is_unseen = scored
    notes = [f'{model.source} on {count:,} {"samples" if table.visits is None else "visits"} of {table.source}.']
    if not is_unseen:
        notes.append(
            f'The model was trained on {seen:,} of them, so it does better here than it will on new ones. The labels '
            'to check come from an audit, in which no sample is judged by a head that saw it.'
        )
    elif seen:
        notes.append(f'Another {seen:,} are left out, as the model was trained on them, their scenes or their groups.')
    if calibration := model.stored.calibration:
        notes.append(promise_text(calibration))
    if is_calibration_data:
        notes.append('This config calibrates on the samples of this page, so they cannot put that to the test.')
    return notes


def _contradicted(model: Model, samples: SampleTable, outputs: Outputs) -> list[Suspect]:
    space = model.space
    probs = model.rule.temper(outputs.probs)
    usual = None
    if space.activation == 'sigmoid':
        usual = usual_tag_probs(coherent_scores(probs, space), node_truth(samples, space)[0])
    suspects = listed(suspicions_of(probs, samples, space, usual), torch.arange(len(samples)))
    return sorted(suspects, key=lambda suspect: -suspect.score)


def _audited(model: Model, samples: SampleTable, outputs: Outputs) -> list[Suspect]:
    """A model agrees with the labels that it learned, so new heads judge them on its features."""
    space = model.space
    classes = space.hierarchy.names[: len(space.classes)]
    is_softmax = space.activation == 'softmax'
    pool = divided(
        replace(samples.fitted(classes, is_softmax, 'unknown' if is_softmax else 'class'), splits=None), True
    )
    widths = None
    if samples.items is not None:
        widths = model.encoder.widths if isinstance(model.encoder, Encoder) else (outputs.features.shape[1],)
    streams = 2 if samples.items is not None and model.encoder.motion else 1
    return audit_pool(pool, space, lambda rows: take(outputs.features, torch.from_numpy(rows)), widths, streams)
