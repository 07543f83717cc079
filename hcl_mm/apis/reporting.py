"""The report of a model's mistakes."""

from pathlib import Path
from typing import Any

import torch

from hcl_mm.apis.subjects import Subject, open_subject
from hcl_mm.classifier.auditing import Suspect, audit_pool, listed, suspicions_of
from hcl_mm.classifier.model import Model, Outputs
from hcl_mm.classifier.pool import Pool
from hcl_mm.classifier.scoring import is_single_label, outputs_on, unseen_part
from hcl_mm.decision.evaluation import node_truth
from hcl_mm.decision.operating import coherent_scores
from hcl_mm.encoders.encoder import Encoder
from hcl_mm.errors import HclError
from hcl_mm.formats.classes import ClassesLike
from hcl_mm.heads.scaling import take
from hcl_mm.hierarchy import HierarchyLike
from hcl_mm.labelling.suspects import usual_tag_probs
from hcl_mm.reports.mistakes import MistakesSummary, write_mistakes
from hcl_mm.reports.promise import promise_text
from hcl_mm.samples import SampleTable
from hcl_mm.type_aliases import Overrides, ReadingOptions


class ReportSummary(MistakesSummary):
    """What the page shows, with the name of the ``split`` and the number of ``samples`` that were scored."""

    split: str
    samples: int


def report(
    config: Any,
    checkpoint: Any,
    out: str | Path,
    split: str | None = None,
    hierarchy: HierarchyLike | None = None,
    classes: ClassesLike | None = None,
    options: Overrides | None = None,
    *,
    files: str | Path | None = None,
    reading: ReadingOptions | None = None,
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

    Returns:
        The page's ``figures``, ``confusions`` and ``doubtful`` labels.
    """
    if Path(out).suffix.lower() not in ('.html', '.htm'):
        raise HclError(f'{out}: the report is a web page. End its name in .html.')
    subject = open_subject(config, checkpoint, split, hierarchy, classes, options, files, reading)
    model = subject.model
    samples, seen = unseen_part(model, subject.samples)
    is_training = seen == len(subject.samples)
    outputs = outputs_on(model, samples)
    is_single = is_single_label(model, samples)
    suspects = _audited(model, samples, outputs) if is_training else _contradicted(model, samples, outputs)
    notes = _notes(subject, len(samples), seen, is_training)
    summary = write_mistakes(out, model, outputs, samples, is_single, suspects, notes)
    return {'split': subject.split, 'samples': len(samples), **summary}


def _notes(subject: Subject, count: int, seen: int, is_training: bool) -> list[str]:
    notes = [f'{subject.model.source} on {count:,} samples of {subject.source}.']
    if is_training:
        notes.append(
            f'The model was trained on {seen:,} of them, so it does better here than it will on new ones. The labels '
            'to check come from an audit, in which no sample is judged by a head that saw it.'
        )
    elif seen:
        notes.append(f'Another {seen:,} are left out, as the model was trained on them or on their groups.')
    if calibration := subject.model.stored.calibration:
        notes.append(promise_text(calibration))
        if subject.configured and subject.configured.same_data(subject.split, calibration['split']):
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
    pool = Pool.divided(samples.fitted(classes, is_softmax, 'unknown' if is_softmax else 'class'), space, True)
    widths = None
    if samples.files is not None:
        widths = model.encoder.widths if isinstance(model.encoder, Encoder) else (outputs.features.shape[1],)
    streams = 2 if samples.files is not None and model.encoder.motion else 1
    return audit_pool(pool, lambda rows: take(outputs.features, torch.from_numpy(rows)), widths, streams)
