"""The one object from labelled data to a saved model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import torch
from pandas import DataFrame, Index

from hcl_mm.classifier.answers import joined_answers
from hcl_mm.classifier.calibrating import calibrate_on, goal_after, recalibrate
from hcl_mm.classifier.fitting import FitInputs, fit_model
from hcl_mm.classifier.model import Model, Outputs
from hcl_mm.classifier.predicting import Predictor
from hcl_mm.classifier.reading import input_reader, read_inputs, read_labelled
from hcl_mm.classifier.result import FitResult
from hcl_mm.classifier.rules import restriction, rule_for
from hcl_mm.classifier.scoring import evaluate, read_to_score
from hcl_mm.classifier.storage import content_of, load_model, model_of, save_model
from hcl_mm.classifier.workspace import Workspace
from hcl_mm.decision.held_out import Calibration, HeldOut
from hcl_mm.device import choose_device
from hcl_mm.errors import HclError, warn
from hcl_mm.formats.classes import ClassesLike
from hcl_mm.hierarchy import Hierarchy, HierarchyLike
from hcl_mm.io.progress import progress_bar
from hcl_mm.recipe import Recipe
from hcl_mm.samples.inputs import Inputs
from hcl_mm.samples.loading import Data
from hcl_mm.samples.trees import read_renames
from hcl_mm.samples.unused import UNREADABLE, tell_of_unused
from hcl_mm.type_aliases import ReadingOptions

if TYPE_CHECKING:
    from hcl_mm.classifier.exporting import ExportSummary


@dataclass(eq=False, repr=False)
class Classifier:
    """A model of images, boxes, clips or feature rows, whose classes may form a hierarchy.

    The methods take labelled *data* or unlabelled *inputs*. Data is a folder of class folders, a label file, a
    DataFrame with the columns ``input`` and ``label``, or inputs with a separate list of labels. Inputs are folders,
    files, PIL images, arrays or a DataFrame: one of them, or a list.

    A model remembers these arguments. Where one is None, a loaded model, or a fit that follows an earlier model, takes
    that model's. scikit-learn's ``clone``, ``cross_val_score`` and searches take a ``Classifier``.

    Args:
        hierarchy: The taxonomy or its file. Not needed if the data has one, as nested folders do.
        preset: ``fast`` solves a head on frozen features. ``standard``, the default, also fine-tunes the last blocks,
            or on feature rows averages a network with other heads. ``best`` also uses larger backbones.
        backbone: The pretrained network: a timm name, ``facebook/dinov2-small`` (the default), or an open_clip model's
            repository or folder.
        size: The side of the network's input in pixels. By default it is the images' own, but at least 112 and at most
            the backbone's.
        weights: Weights to load in place of the backbone's own: ``hf://owner/model`` or a file.
        int8: Whether to run the network in 8 bits. By default it does on a CPU, where that saves time.
        hcl: Train with the hierarchical curriculum loss.
        difficulty: Train with class difficulty weights.
        time_limit: The minutes that the fit may take. It picks the image size, the fine-tuned depth and the epochs to
            fit in them.
        scenes: Whether photos that look alike are one scene, which no hold-out splits. By default they are. If not,
            only copies and named groups stay together.
        seed: Seeds the hold-out and the training; 0 by default.
        ignore: Nodes that no score counts, such as the three roots of the Gene Ontology. They are still learned.
        crops: Whether each of the data's own boxes is a sample, or each whole photo.
        boxes: A detector's file with the boxes of the photos: MegaDetector's, SpeciesNet's, or COCO results.
        min_detection: The confidence from which a detector's box counts; 0.2 by default.
        per: One answer, score and promise for each visit: the column that names the visits, ``scene`` for bursts, or
            ``photo`` for all the boxes of a photo.
        files: The folder with the images or clips that a table names; by default the table's folder.
        classes: A file of class names in order, for labels that are ids or indices.
        rename: A table of ``old,new`` class names, which renames and merges classes in the labels and in an earlier
            model.
        reading: How to read the tables, where their content is misread. The keys are the names of the command's flags,
            as in ``{'group': 'patient'}``.
        inner_labels: What a label at an inner node means. ``unknown``: any class below it may be true. ``class``: none
            below it is, which is the default for ARFF.
        device: Where to compute, such as ``cpu`` or ``cuda:1``; by default a GPU if one works.
        work_dir: A folder in which a fine-tune keeps its config and its log.
        log_to: Where a fine-tune also logs to. By default nothing is sent anywhere.
        force: Replace files in ``work_dir`` that were changed since a fit wrote them.
        announce: A function that gets the plan and its time estimate as text before training starts, such as ``print``.

    Attributes:
        result_: After ``fit``, a ``FitResult``: what it chose, and its held-out scores.

    Example:
        ``Classifier(hierarchy='taxonomy.csv').fit('photos/train').predict('new_photos')``
    """

    hierarchy: HierarchyLike | None = None
    preset: Literal['fast', 'standard', 'best'] | None = None
    backbone: str | None = None
    size: int | None = None
    _: KW_ONLY
    weights: str | None = None
    int8: bool | None = None
    hcl: bool | None = None
    difficulty: bool | None = None
    time_limit: float | None = None
    scenes: bool | None = None
    seed: int | None = None
    ignore: Sequence[str] | None = None
    crops: bool | None = None
    boxes: str | Path | None = None
    min_detection: float | None = None
    per: str | None = None
    files: str | Path | None = None
    classes: str | Path | None = None
    rename: str | Path | Mapping[str, str] | None = None
    reading: ReadingOptions | None = None
    inner_labels: Literal['unknown', 'class'] | None = None
    device: str | None = None
    work_dir: str | Path | None = None
    log_to: Literal['tensorboard', 'wandb', 'mlflow'] | None = None
    force: bool = False
    announce: Callable[[str], None] | None = None

    def __post_init__(self) -> None:
        self.result_: FitResult
        self._model: Model | None = None
        self._held_out: HeldOut | None = None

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

    def fit(
        self,
        data: Data = None,
        labels: Any = None,
        *,
        val: Data = None,
        test: Data = None,
        unlabelled: Inputs = None,
        previous: 'Classifier | str | Path | None' = None,
        drop_classes: bool = False,
        accuracy: float | None = None,
        assurance: float | None = None,
        false_alarms: float | None = None,
        score_training_data: bool = False,
        **options: Any,
    ) -> 'Classifier':
        """Train, and return this classifier.

        Args:
            data: Labelled data. Of several sources, later ones correct the labels of earlier ones. Without data, the
                model knows the hierarchy's classes by their names alone.
            labels: If ``data`` holds only inputs, the label of each: a name, a list of names, or None if it is
                unlabelled.
            val: The validation data; by default whole scenes of the training data are held out.
            test: Data that is scored once, at the end. It influences nothing.
            unlabelled: Photos without labels, which are used if they help on the held-out data.
            previous: An earlier model. The fit keeps all its settings, its taxonomy, its promise and its hold-out, and
                compares the two models.
            drop_classes: Allow data that lacks some of the earlier model's classes.
            accuracy: The share of the inputs that must not get a wrong answer, such as 0.95. Where the model is unsure,
                it answers with a coarser class, or not at all.
            assurance: The chance that the accuracy holds on new data like the held-out data; 0.9 by default.
            false_alarms: The share of the known classes' samples that may be flagged as unfamiliar; 0.05 by default,
                and 0 flags none.
            score_training_data: Score all the test data, as a published split asks, and not only its unseen scenes.
            **options: Arguments of the class for this call alone, such as ``boxes`` or ``per``.
        """
        settings = replace(self, **options)
        inputs = FitInputs(
            data=_with_labels(data, labels),
            val=val,
            test=test,
            unlabelled=unlabelled,
            boxes=settings.boxes,
            previous=None if previous is None else as_classifier(previous, self.device).model,
            drop_classes=drop_classes,
            score_training_data=score_training_data,
        )
        recipe = replace(settings.choices(), accuracy=accuracy, assurance=assurance, false_alarms=false_alarms)
        workspace = Workspace(**{entry.name: getattr(settings, entry.name) for entry in fields(Workspace)})
        self._model, self.result_, self._held_out = fit_model(inputs, recipe, workspace)
        tell_of_unused(self.result_.unused, 'The data')
        return self

    def predict(self, inputs: Inputs, frames: bool = False, **options: Any) -> DataFrame:
        """Classify inputs, and return a table with a row for each answer.

        The columns are ``input``, ``label``, ``path``, ``score``, ``guess``, a name and a score for each level of the
        hierarchy, and ``unfamiliar``. With boxes they include ``left``, ``top``, ``width``, ``height``, ``empty`` and
        ``error``. A DataFrame or a table keeps its index and its other columns. An input with no answer has one row
        with no label. An input with several tags has a row for each.

        The table's ``attrs`` hold ``expected_accuracy``: under a promise, the share of this batch to expect a right
        answer or none for.

        Args:
            inputs: Folders, files, PIL images, arrays or a DataFrame: one of them, or a list.
            frames: Treat each folder, or array of images, as the frames of one clip.
            **options: Override the model's decision rule with ``topk``, ``thr``, ``confidence``, ``decoder``,
                ``level``, ``within`` or ``only``, which mean what the flags of ``hcl-mm predict`` do. Or give arguments
                of the class for this call alone, such as ``boxes`` or ``per``.
        """
        names = self.get_params().keys()
        settings = replace(self, **{name: value for name, value in options.items() if name in names})
        ways = {name: value for name, value in options.items() if name not in names}
        predictor = Predictor(self.model, rule_for(self.model, per=settings.per or self.model.recipe.per, **ways))
        table = read_inputs(self.model, inputs, settings.choices(), settings.boxes, frames)
        parts = []
        with progress_bar('Predicting', len(table), 'sample') as bar:
            for answers in predictor.answers(table):
                for reason, error in zip(answers.samples.reasons or (), answers.errors):
                    if error and reason and reason.startswith(UNREADABLE):
                        raise HclError(error)
                parts.append(answers)
                bar.update(len(answers))
        for message in predictor.check.warnings():
            warn(message)
        answers = joined_answers(parts)
        tell_of_unused([*table.unused, *answers.pooled_without], table.source)
        frame = answers.to_frame() if answers.shows_boxes else answers.to_frame().drop(columns='error')
        frame.attrs['expected_accuracy'] = predictor.check.expected_accuracy
        return frame

    def predict_proba(self, inputs: Inputs, frames: bool = False, **options: Any) -> DataFrame:
        """The calibrated probabilities, with a row for each input or box and a column for each class.

        The index is that of a DataFrame, and otherwise holds the inputs' names.

        Args:
            inputs: Folders, files, PIL images, arrays or a DataFrame: one of them, or a list.
            frames: Treat each folder, or array of images, as the frames of one clip.
            **options: Arguments of the class for this call alone, such as ``boxes``.
        """
        return self._table(
            inputs, frames, options, lambda outputs: self.model.rule.temper(outputs.probs), self.classes_
        )

    def embed(self, inputs: Inputs, frames: bool = False, **options: Any) -> DataFrame:
        """The features that the head gets, with a row for each input or box. The index is as in :meth:`predict_proba`.

        Args:
            inputs: Folders, files, PIL images, arrays or a DataFrame: one of them, or a list.
            frames: Treat each folder, or array of images, as the frames of one clip.
            **options: Arguments of the class for this call alone, such as ``boxes``.
        """
        return self._table(inputs, frames, options, lambda outputs: outputs.features.to_dense(), None)

    def evaluate(
        self, data: Data, labels: Any = None, *, score_training_data: bool = False, **options: Any
    ) -> dict[str, float]:
        """Score the model, and return metrics such as ``class/top1``.

        Samples are left out if the model was trained on them, or on their group, visit or scene.

        Args:
            data: Labelled data. If it has splits, the test split is scored.
            labels: If ``data`` holds only inputs, the label of each: a name, a list of names, or None if it is
                unlabelled.
            score_training_data: Leave nothing out, as a published split asks.
            **options: Arguments of the class for this call alone, such as ``boxes`` or ``per``.
        """
        settings = replace(self, **options)
        source = _with_labels(data, labels)
        scored = read_to_score(self.model, source, 'test', settings.choices(), settings.boxes, score_training_data)
        metrics = evaluate(scored, settings.ignore)
        tell_of_unused(scored.table.unused, scored.table.source)
        return metrics

    def score(self, data: Data, labels: Any = None) -> float:
        """From 0 to 1, as scikit-learn has it: :meth:`evaluate`'s top-1, or for tags its mAP.

        Args:
            data: Labelled data.
            labels: If ``data`` holds only inputs, the label of each.
        """
        metrics = self.evaluate(data, labels)
        return metrics.get('class/top1', metrics.get('ranking/map', float('nan'))) / 100

    def calibrate(
        self,
        data: Data = None,
        labels: Any = None,
        *,
        accuracy: float | None = None,
        assurance: float | None = None,
        precision: float | None = None,
        f1: bool = False,
        false_alarms: float | None = None,
        within: str | None = None,
        only: ClassesLike | None = None,
        **options: Any,
    ) -> 'Classifier':
        """Fit the decision rule to a goal, and return this classifier.

        With no goal, it is the model's own. If the model has none, each tag gets the threshold with the best F1.

        Args:
            data: Labelled data. Samples that the model has seen are left out. Right after :meth:`fit` you can omit it,
                to use that fit's held-out predictions.
            labels: If ``data`` holds only inputs, the label of each: a name, a list of names, or None if it is
                unlabelled.
            accuracy: The share of the inputs that must not get a wrong answer, such as 0.95. Where the model is unsure,
                it answers with a coarser class, or not at all.
            assurance: The chance that ``accuracy`` holds on new data like the held-out data; 0.9 by default.
            precision: For several labels a sample: the share of each class's predictions that should be right.
            f1: Give several labels a sample, at each class's best F1.
            false_alarms: The share of the known classes' samples that may be flagged as unfamiliar; 0 flags none.
            within: Answer only with this node and the nodes under it. The promise then holds for that restriction only.
            only: Answer only with these nodes and the nodes under them: a list of names, or a file of them.
            **options: Arguments of the class for this call alone, such as ``boxes`` or ``per``.
        """
        settings = replace(self, **options)
        goal: dict[str, Any] = dict(accuracy=accuracy, assurance=assurance, precision=precision, f1=f1 or None)
        given = replace(settings.choices(), **goal, false_alarms=false_alarms)
        allowed = restriction(self.model, within, only)
        if data is None:
            recalibrate(self.model, self._held_out, goal_after(self.model, given), allowed)
        else:
            written = read_labelled(self.model, _with_labels(data, labels), 'val', given, settings.boxes)
            calibrate_on(self.model, *written, given, allowed, 'val')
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

    def choices(self) -> Recipe:
        """The arguments that a model remembers."""
        names = {entry.name for entry in fields(Recipe)}
        values = {name: value for name, value in self.get_params().items() if name in names}
        values |= {'reading': dict(self.reading or {}), 'rename': read_renames(self.rename or {})}
        if self.ignore is not None:
            values['ignore'] = [self.ignore] if isinstance(self.ignore, str) else list(self.ignore)
        return Recipe(**values)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The arguments of the class, as they were given.

        Args:
            deep: scikit-learn passes it. It changes nothing.
        """
        return {entry.name: getattr(self, entry.name) for entry in fields(self)}

    def set_params(self, **params: Any) -> 'Classifier':
        """Change some arguments for later calls, and return this classifier.

        Args:
            **params: Arguments of the class.
        """
        if strangers := params.keys() - self.get_params().keys():
            raise HclError(f'Classifier has no argument {", ".join(sorted(strangers))}.')
        vars(self).update(params)
        return self

    def __repr__(self) -> str:
        if self._model is None:
            return f'Classifier(preset={self.preset or "standard"!r}, not fitted)'
        return f'Classifier({len(self.classes_)} classes, {self._model.stored.method or self._model.source})'

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {'_model': self._model and content_of(self._model), '_held_out': None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if state['_model'] is not None:
            self._model = model_of(state['_model'], 'The model').to(choose_device(self.device))

    def __sklearn_is_fitted__(self) -> bool:
        return self._model is not None

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, Tags, TargetTags

        return Tags('classifier', TargetTags(required=False), classifier_tags=ClassifierTags(multi_label=True))

    def _table(
        self,
        inputs: Inputs,
        frames: bool,
        options: dict[str, Any],
        values_of: Callable[[Outputs], torch.Tensor],
        columns: list[str] | None,
    ) -> DataFrame:
        settings = replace(self, **options)
        table = input_reader(self.model, settings.choices(), settings.boxes, frames).table(inputs).used()
        blocks = list(map(values_of, Predictor(self.model).outputs(table)))
        tell_of_unused(table.unused, table.source)
        keeps_index = isinstance(inputs, DataFrame) and table.columns is not None
        index = table.columns.index if keeps_index and table.columns is not None else Index(table.ids, name='input')
        return DataFrame(torch.cat(blocks).numpy() if blocks else None, index, columns)


def as_classifier(model: Classifier | str | Path, device: str | None = None) -> Classifier:
    """A classifier as it is, or the one in a file."""
    return model if isinstance(model, Classifier) else Classifier.load(model, device)


def _with_labels(data: Data, labels: Any) -> Data:
    return data if labels is None else (data, labels)
