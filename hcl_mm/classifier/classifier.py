"""The one object from labelled data to a saved model."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from hcl_mm.classifier.answers import columns_of, levels_of, record_of, rows_of
from hcl_mm.classifier.fitting import Fit, HeldOutSets
from hcl_mm.classifier.inputs import inputs_of
from hcl_mm.classifier.model import Model, Outputs
from hcl_mm.classifier.options import FitOptions
from hcl_mm.classifier.predicting import Predictor, restriction, rule_for, stream_has_changed
from hcl_mm.classifier.result import FitResult
from hcl_mm.classifier.scoring import calibrate, evaluate, predict_held_out, read_for
from hcl_mm.classifier.storage import load_model, save_model
from hcl_mm.decision.held_out import Calibration, Goal
from hcl_mm.decision.promise import ASSURANCE, count_groups, samples_needed
from hcl_mm.decision.unfamiliar import FALSE_ALARMS
from hcl_mm.device import choose_device
from hcl_mm.errors import HclError, warn
from hcl_mm.formats.classes import ClassesLike
from hcl_mm.hierarchy import Hierarchy, HierarchyLike
from hcl_mm.io.progress import progress_bar
from hcl_mm.samples.loading import Data, DataReader
from hcl_mm.type_aliases import ReadingOptions

if TYPE_CHECKING:
    from pandas import DataFrame

    from hcl_mm.classifier.exporting import ExportSummary


class Classifier:
    """A model of images, clips or feature rows, whose classes may form a hierarchy.

    The methods take labelled *data* or unlabelled *inputs*. Data is a folder of class folders, a label file, a
    DataFrame with the columns ``input`` and ``label``, or inputs with a separate list of labels. Inputs are folders,
    files, PIL images, arrays or a DataFrame: one of them, or a list.

    Args:
        hierarchy: The taxonomy or its file. Not needed if the data has one, as nested folders do.
        preset: ``'fast'`` solves a head on frozen features. ``'standard'``, the default, also fine-tunes the last
            blocks. ``'best'`` chooses among larger backbones.
        backbone: The pretrained network: a timm name, ``facebook/dinov2-small`` (the default), or an open_clip model's
            repository or folder.
        size: The side of the network's input in pixels. By default it is the images' own, but at least 112 and at most
            the backbone's.
        weights: Weights to load in place of the backbone's own: ``hf://owner/model`` or a file.
        hcl: Fine-tune with the hierarchical curriculum loss.
        difficulty: Fine-tune with class difficulty weights.
        time_limit: The minutes that ``fit`` may take. It picks the image size, the fine-tuned depth and the epochs to
            fit in them.
        scenes: Treat photos that look alike as one scene, which no hold-out splits. With False, only copies and named
            groups stay together.
        seed: Seeds the hold-out and the fine-tune; 0 by default.
        device: Where to compute, such as ``'cpu'`` or ``'cuda:1'``; by default a GPU if one works.
        files: The folder with the images or clips that a table names; by default the table's folder.
        classes: A file of class names in order, for labels that are ids or indices.
        reading: How to read the tables, where their content is misread. The keys are the names of the command's flags,
            as in ``{'group': 'patient'}``.
        inner_labels: What a label at an inner node means. ``'unknown'``: any class below it may be true. ``'class'``:
            none below it is, which is the default for ARFF.
        work_dir: A folder in which a fine-tune keeps its config and its log.
        force: Replace files in ``work_dir`` that were changed since a fit wrote them.
        announce: A function that gets the plan and its time estimate as text before training starts, such as ``print``.

    Attributes:
        result_: After ``fit``, a ``FitResult``: what it chose, and its held-out scores.

    Example:
        ``Classifier(hierarchy='taxonomy.csv').fit('photos/train').predict('new_photos')``
    """

    result_: FitResult

    def __init__(
        self,
        hierarchy: HierarchyLike | None = None,
        preset: str | None = None,
        backbone: str | None = None,
        size: int | None = None,
        *,
        weights: str | None = None,
        hcl: bool = False,
        difficulty: bool = False,
        time_limit: float | None = None,
        scenes: bool = True,
        seed: int | None = None,
        device: str | None = None,
        files: str | Path | None = None,
        classes: str | Path | None = None,
        reading: ReadingOptions | None = None,
        inner_labels: str | None = None,
        work_dir: str | Path | None = None,
        force: bool = False,
        announce: Callable[[str], None] | None = None,
    ) -> None:
        self.options = FitOptions(
            preset,
            backbone,
            size,
            weights,
            hcl,
            difficulty,
            time_limit,
            scenes,
            seed,
            device,
            work_dir,
            force,
            announce,
        )
        self._reader_arguments = (hierarchy, files, classes, reading, inner_labels)
        self._model: Model | None = None
        self._held_out: HeldOutSets | None = None

    @classmethod
    def load(cls, path: str | Path, device: str | None = None, **options: Any) -> 'Classifier':
        """Open a saved model, or any checkpoint that was trained with hcl_mm. No code in the file is run.

        Args:
            path: The .pth file.
            device: Where to compute, such as ``'cpu'`` or ``'cuda:1'``; by default a GPU if one works.
            **options: Other arguments of the class, such as ``reading`` for the data that it is evaluated on.
        """
        classifier = cls(device=device, **options)
        target = choose_device(device)
        classifier._model = load_model(path).to(target)
        return classifier

    @property
    def model(self) -> Model:
        """The encoder, the head and the decision rule."""
        if self._model is None:
            raise HclError('This Classifier has no model yet. Call fit, or open one with Classifier.load.')
        return self._model

    @property
    def classes_(self) -> list[str]:
        """The columns of :meth:`predict_proba`."""
        return list(self.model.space.classes)

    @property
    def hierarchy_(self) -> Hierarchy:
        """The classes and the nodes above them."""
        return self.model.space.hierarchy

    @property
    def calibration_(self) -> Calibration | None:
        """What the model promises, if it was calibrated."""
        return self.model.stored.calibration

    def __repr__(self) -> str:
        if self._model is None:
            return f'Classifier(preset={self.options.preset or "standard"!r}, not fitted)'
        return f'Classifier({len(self.classes_)} classes, {self._model.stored.method or self._model.source})'

    def fit(
        self,
        data: Data = None,
        labels: Any = None,
        *,
        val: Data = None,
        test: Data = None,
        unlabelled: Any = None,
        previous: 'Classifier | str | Path | None' = None,
        accuracy: float | None = None,
        assurance: float | None = None,
        false_alarms: float = FALSE_ALARMS,
    ) -> 'Classifier':
        """Train, and return this classifier.

        Args:
            data: Labelled data. If it is a list of several sources, later ones correct the labels of earlier ones.
                Without data, the model recognises the hierarchy's classes from their names alone.
            labels: If ``data`` holds only inputs, the label of each: a name, a list of names, or None if it is
                unlabelled.
            val: The validation data; by default whole scenes of ``data`` are held out.
            test: Data that is scored once, at the end.
            unlabelled: Photos without labels, which are used if they help on the held-out data.
            previous: An earlier model or its file. The fit keeps its settings, taxonomy, promise and hold-out, and
                compares the two models.
            accuracy: The share of the inputs that must not get a wrong answer, such as 0.95. Where the model is unsure,
                it answers with a coarser class, or not at all.
            assurance: The chance that ``accuracy`` holds on new data like the held-out data; 0.9 by default.
            false_alarms: The share of the known classes' samples that may be flagged as unfamiliar; 0 flags none.
        """
        goal = Goal(accuracy, assurance, false_alarms=false_alarms)
        earlier = None if previous is None else as_classifier(previous, self.options.device).model
        fit = Fit(self._reader(), self.options, goal, earlier)
        self.result_ = fit.run(_with_labels(data, labels), val, test, unlabelled)
        self._model = fit.model
        self._held_out = fit.held_out
        return self

    def predict(self, inputs: Any, frames: bool = False, **rule: Any) -> 'DataFrame':
        """Classify inputs, and return a table with a row for each answer.

        The columns are ``input``, ``label``, ``path``, ``score``, ``guess``, a name and a score for each level of the
        hierarchy, and ``unfamiliar``. An input with no answer has one row with no label. An input with several tags has
        a row for each.

        Args:
            inputs: Folders, files, PIL images, arrays or a DataFrame: one of them, or a list.
            frames: Treat each folder, or array of images, as the frames of one clip.
            **rule: Override the model's decision rule with ``topk``, ``thr``, ``confidence``, ``decoder``, ``level``,
                ``within`` or ``only``. They mean what the flags of ``hcl-mm predict`` do.
        """
        from pandas import DataFrame

        predictor = Predictor(self.model)
        chosen_rule = rule_for(self.model, **rule)
        batches = self._map(inputs, frames, lambda names, outputs: predictor.answers(names, outputs, chosen_rule))
        answers = [answer for batch in batches for answer in batch]
        if message := stream_has_changed(self.model, sum(answer.unfamiliar for answer in answers), len(answers)):
            warn(message)
        levels = levels_of(self.model.space)
        rows = [row for answer in answers for row in rows_of(record_of(answer), levels, False)]
        return DataFrame(rows, columns=columns_of(levels, False)).drop(columns='error')

    def predict_proba(self, inputs: Any, frames: bool = False) -> 'DataFrame':
        """The calibrated probabilities, with a row for each input and a column for each class.

        The index holds the inputs' names.

        Args:
            inputs: Folders, files, PIL images, arrays or a DataFrame: one of them, or a list.
            frames: Treat each folder, or array of images, as the frames of one clip.
        """
        return self._table(inputs, frames, lambda outputs: self.model.rule.temper(outputs.probs), self.classes_)

    def embed(self, inputs: Any, frames: bool = False) -> 'DataFrame':
        """The features that the head gets, with a row for each input. The index holds the inputs' names.

        Args:
            inputs: Folders, files, PIL images, arrays or a DataFrame: one of them, or a list.
            frames: Treat each folder, or array of images, as the frames of one clip.
        """
        return self._table(inputs, frames, lambda outputs: outputs.features.to_dense(), None)

    def evaluate(self, data: Data, labels: Any = None) -> dict[str, float]:
        """Score the model, and return metrics such as ``class/top1``. Samples that it was trained on are left out.

        Args:
            data: Labelled data. If it has splits, the test split is scored.
            labels: If ``data`` holds only inputs, the label of each: a name, a list of names, or None if it is
                unlabelled.
        """
        reader = self._reader()
        return evaluate(self.model, read_for(self.model, reader, _with_labels(data, labels), 'test'))

    def calibrate(
        self,
        data: Data = None,
        labels: Any = None,
        *,
        accuracy: float | None = None,
        assurance: float | None = None,
        precision: float | None = None,
        false_alarms: float = FALSE_ALARMS,
        within: str | None = None,
        only: ClassesLike | None = None,
    ) -> 'Classifier':
        """Fit the decision rule to a goal, and return this classifier.

        With neither ``accuracy`` nor ``precision``, each tag gets the threshold with the best F1.

        Args:
            data: Labelled data. Samples that the model was trained on are left out. Right after :meth:`fit` you can
                omit it, to use that fit's held-out predictions.
            labels: If ``data`` holds only inputs, the label of each: a name, a list of names, or None if it is
                unlabelled.
            accuracy: The share of the inputs that must not get a wrong answer, such as 0.95. Where the model is unsure,
                it answers with a coarser class, or not at all.
            assurance: The chance that ``accuracy`` holds on new data like the held-out data; 0.9 by default.
            precision: For several labels a sample: the share of each class's predictions that should be right.
            false_alarms: The share of the known classes' samples that may be flagged as unfamiliar; 0 flags none.
            within: Answer only with this node and the nodes under it. The promise then holds for that restriction only.
            only: Answer only with these nodes and the nodes under them: a list of names, or a file of them.
        """
        model = self.model
        is_f1 = accuracy is None and precision is None and not model.rule.exclusive
        goal = Goal(accuracy, assurance, precision, is_f1, false_alarms)
        allowed = restriction(model, within, only)
        if data is not None:
            reader = self._reader()
            samples = read_for(model, reader, _with_labels(data, labels), 'val')
            held = predict_held_out(model, samples, 'val', self.options.scenes)
        elif self._held_out is not None:
            held = self._held_out.for_goal(goal)
            scenes = count_groups(held.groups)
            if accuracy and model.stored.choices and scenes < samples_needed(accuracy, assurance or ASSURANCE):
                raise HclError(
                    f'The fine-tune held out {scenes} scenes, which are too few for that promise. Fit again with '
                    f'accuracy={accuracy:g}, which holds out more, or give calibrate other labelled data.'
                )
        else:
            raise HclError(f'{model.source}: holds no held-out predictions. Give calibrate some labelled data.')
        calibrate(model, held, goal, allowed)
        return self

    def save(self, path: str | Path) -> 'Classifier':
        """Write the model with all its weights, and return this classifier.

        Args:
            path: A .pth file.
        """
        save_model(self.model, path)
        return self

    def export(self, path: str | Path, size: int | None = None) -> 'ExportSummary':
        """Write one file that predicts without hcl_mm. If it disagrees with :meth:`predict`, nothing is written.

        Args:
            path: An .onnx file, or a .pt2 file for ``torch.export.load``.
            size: The side of the input images in pixels. Needed only for an MMPretrain model whose test pipeline sets
                no size.

        Returns:
            The file's ``input`` and ``outputs``, and the largest ``difference`` from ``predict``'s probabilities.
        """
        from hcl_mm.classifier.exporting import export_model

        device = self.model.device
        try:
            return export_model(self.model.to(torch.device('cpu')), path, size)
        finally:
            self.model.to(device)

    def _reader(self) -> DataReader:
        return DataReader(*self._reader_arguments)

    def _map(self, inputs: Any, frames: bool, function: Callable[[list[str], Outputs], Any]) -> list[Any]:
        results = []
        with progress_bar('Predicting', None, 'sample') as bar:
            for names, outputs in Predictor(self.model).outputs(inputs_of(inputs, self.model, frames)):
                results.append(function(names, outputs))
                bar.update(len(names))
        return results

    def _table(
        self, inputs: Any, frames: bool, values_of: Callable[[Outputs], torch.Tensor], columns: list[str] | None
    ) -> 'DataFrame':
        from pandas import DataFrame, Index

        batches = self._map(inputs, frames, lambda names, outputs: (names, values_of(outputs)))
        index = Index([name for names, _ in batches for name in names], name='input')
        values = torch.cat([values for _, values in batches]).numpy() if batches else None
        return DataFrame(values, index, columns)


def as_classifier(model: Classifier | str | Path, device: str | None = None) -> Classifier:
    """A classifier as it is, or the one in a file.

    Args:
        model: A classifier, or the file of a saved model.
        device: Where a loaded model computes.
    """
    return model if isinstance(model, Classifier) else Classifier.load(model, device)


def _with_labels(data: Data, labels: Any) -> Data:
    return data if labels is None else (data, labels)
