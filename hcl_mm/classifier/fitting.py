"""From a user's data to a model, by one of the presets."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch

from hcl_mm import compat
from hcl_mm.checkpoint import HoldoutRecord, Recipe, StoredModel
from hcl_mm.classifier.backbone_choice import choose_backbone
from hcl_mm.classifier.model import Model
from hcl_mm.classifier.options import DEFAULT_BACKBONE, LARGE_BACKBONES, TEXT_BACKBONE, FitOptions
from hcl_mm.classifier.planning import STRENGTHS, Plan, Workload, build_encoder, make_plan
from hcl_mm.classifier.pool import VALIDATION, Pool
from hcl_mm.classifier.result import FitResult, data_notes, held_out_result, shared_scenes_notes
from hcl_mm.classifier.scoring import calibrate, evaluate, predict_held_out
from hcl_mm.classifier.solving import Solution, solve, training_data
from hcl_mm.classifier.succession import compare_with, earlier_parts, goal_after, options_after, reader_after
from hcl_mm.decision.evaluation import node_truth
from hcl_mm.decision.held_out import Goal, HeldOut
from hcl_mm.decision.promise import ASSURANCE, check_enough, count_groups, samples_needed
from hcl_mm.encoders.backbones import portable_name
from hcl_mm.encoders.cache import EncoderCache
from hcl_mm.encoders.encoder import Encoder
from hcl_mm.encoders.names import embed_names
from hcl_mm.errors import HclError, quote
from hcl_mm.heads.head import head_from_names
from hcl_mm.heads.judging import Lead, class_scores, held_out_score, lead_of
from hcl_mm.heads.selection import Split
from hcl_mm.hierarchy import LabelSpace
from hcl_mm.io.digests import file_digests
from hcl_mm.labelling.suspects import label_nodes
from hcl_mm.samples.contents import as_numbers, content_ids, group_ids
from hcl_mm.samples.loading import Data, DataReader, Splits
from hcl_mm.samples.photo_lists import read_photos
from hcl_mm.samples.survey import warn_of_untrained
from hcl_mm.samples.unreadable import readable_rows

_MOST_UNLABELLED = 10_000
_LEAST_HELD_SCENES = 20  # to judge a fine-tune on, and to set its unfamiliar flag
_LEAST_HELD_GROUPS = 5  # the same, for groups that the data names, or where the user asks for a fine-tune's loss


@dataclass(frozen=True)
class HeldOutSets:
    """A fit's predictions for held-out samples. ``is_validation`` marks those of the user's validation data."""

    everything: HeldOut
    is_validation: torch.Tensor

    def for_goal(self, goal: Goal) -> HeldOut:
        """The validation data if it is enough for a goal, and else that with the folds of the training data.

        Args:
            goal: What a rule is to be fitted for.
        """
        validation = replace(self.everything.rows(self.is_validation), split='val')
        if self.is_validation.all() or count_groups(validation.groups) >= _scenes_to_calibrate(goal):
            return validation
        return self.everything


class _Trial(NamedTuple):
    """A fine-tune at one strength, and its lead over the frozen model."""

    strength: float
    cache: EncoderCache
    solution: Solution
    lead: Lead


class Fit:
    """One run of ``fit``.

    Args:
        reader: Reads the data.
        options: What the user chose.
        goal: What the model's rule is fitted for.
        previous: An earlier model, whose settings, taxonomy, promise and hold-out are kept.

    Attributes:
        model: The result, once :meth:`run` has ended.
        held_out: Its predictions for held-out samples, if there were any.
    """

    model: Model
    held_out: HeldOutSets | None = None

    def __init__(self, reader: DataReader, options: FitOptions, goal: Goal, previous: Model | None = None) -> None:
        self.options = options_after(previous, options) if previous else options
        self.reader = reader_after(previous, reader) if previous else reader
        self.preset = self.options.preset or 'standard'
        self.goal = goal_after(previous, goal) if previous else goal
        self.previous = previous
        self.notes: list[str] = []
        self._start = time.perf_counter()

    def run(self, train: Data, val: Data = None, test: Data = None, unlabelled: Any = None) -> FitResult:
        """Fit the model.

        Args:
            train: The training data; None makes a model from the class names alone.
            val: The validation data.
            test: The test data.
            unlabelled: Photos without labels.
        """
        if train is None:
            result = self._from_names(val, test, unlabelled)
        else:
            result = self._from_samples(train, val, test, unlabelled)
        return replace(result, seconds=time.perf_counter() - self._start, notes=self.notes + result.notes)

    def _from_samples(self, train: Data, val: Data, test: Data, unlabelled: Any) -> FitResult:
        splits = self.reader.read_splits(train, val, test)
        pool = self._pool(splits)
        self._check(pool, unlabelled)
        self.notes += data_notes(pool)
        name = None
        if pool.samples.files is None:
            frozen = solution = solve(training_data(pool, None), None, pool.folds(), pool.training_rows)
            warn_of_untrained(splits.untrained, pool.samples.source)
        else:
            name, encoder = self._encoder(pool)
            if encoder.reads_texts and pool.space.activation == 'softmax':  # it knows a class by its name alone
                splits = self.reader.read_splits(train, val, test, every_leaf=True)
                pool = self._pool(splits)
            else:
                warn_of_untrained(splits.untrained, pool.samples.source)
            frozen, solution = self._solve_pictures(name, encoder, pool, splits, unlabelled)
        self._finish(pool, solution, name, solution is not frozen)
        result = held_out_result(self.model, pool, solution, frozen)
        if 'test' in splits.samples:
            test_samples = splits.samples['test']
            result.test = evaluate(self.model, test_samples)
            if self.options.scenes:
                result.notes += shared_scenes_notes(self.model, pool, test_samples)
        if self.previous is not None:
            result.previous = compare_with(self.previous, pool, solution)
        return result

    def _pool(self, splits: Splits) -> Pool:
        return Pool.of(splits, self.options.scenes, earlier_parts(self.previous), self.options.seed or 0)

    def _check(self, pool: Pool, unlabelled: Any) -> None:
        """Refuse now what would fail after the long part."""
        options = self.options
        source = pool.samples.source
        if len(pool.training_rows) < 2:
            raise HclError(f'{source}: has one sample to train on. Add more.')
        if len(pool.space.classes) < 2 and pool.targets.all():
            raise HclError(f'{source}: all its samples are {quote(pool.space.classes[0])}. Add some of another class.')
        if pool.samples.files is None and (options.backbone or options.size or unlabelled is not None):
            raise HclError(f'{source}: holds feature rows. Drop --backbone, --size and --unlabelled.')
        if pool.samples.files is None and options.changes_loss:
            raise HclError(f'{source}: holds feature rows, with nothing to fine-tune. For --hcl, use hcl-mm init.')
        if options.hcl and pool.space.hierarchy.depth < 2:
            raise HclError('--hcl needs a hierarchy. Give one with --hierarchy, or drop the flag.')
        if unlabelled is not None and pool.space.activation != 'softmax':
            raise HclError(f'{source}: has several labels a sample, and --unlabelled needs one. Drop the flag.')
        if self.goal.accuracy is not None:
            check_enough(pool.scenes, self.goal.accuracy, self.goal.assurance or ASSURANCE)

    def _encoder(self, pool: Pool) -> tuple[str, Encoder]:
        options = self.options
        if self.preset == 'best' and options.backbone is None:
            name, encoder, note = choose_backbone(LARGE_BACKBONES, pool, options)
            self.notes.append(note)
            return name, encoder
        name = options.backbone or DEFAULT_BACKBONE
        recipe = self.previous and self.previous.stored.recipe
        is_same = recipe and (recipe['backbone'], recipe['size']) == (name, options.size) and not options.weights
        if self.previous and recipe and is_same and not recipe['is_fine_tuned'] and self.preset == 'fast':
            return name, self.previous.encoder
        return name, build_encoder(name, options.size, pool.samples.files or [], options)

    def _solve_pictures(
        self, name: str, encoder: Encoder, pool: Pool, splits: Splits, unlabelled: Any
    ) -> tuple[Solution, Solution]:
        """The solution on frozen features, and the one to keep."""
        extra_files = self._unlabelled_files(pool, splits, unlabelled)
        test_files = splits.samples['test'].files or [] if 'test' in splits.samples else []
        files = [*(pool.samples.files or []), *extra_files, *test_files]
        split = self._fine_tune_split(encoder, pool)
        training = len(split.train) if split else 0
        plan = make_plan(name, encoder, Workload(files, training), self.options, time.perf_counter() - self._start)
        self.options.say(plan.describe())
        plan.cache.fill(files)
        frozen = solve(
            training_data(pool, plan.cache, extra_files), plan.cache.encoder, pool.folds(), pool.training_rows
        )
        if training and not plan.epochs:
            self.notes.append('The time limit left no room for a fine-tune.')
        solution = frozen
        if split and plan.epochs:
            solution = self._fine_tuned(name, plan, pool, split, frozen, extra_files, test_files)
        if extra_files:
            verdict = 'helped, and are used' if 'unlabelled' in solution.name else 'did not help, and are not used'
            self.notes.append(f'On the held-out samples, {len(extra_files):,} unlabelled photos {verdict}.')
        return frozen, solution

    def _fine_tune_split(self, encoder: Encoder, pool: Pool) -> Split | None:
        """What a fine-tune trains on and holds out; None if there is to be no fine-tune."""
        if self.preset == 'fast':
            return None
        needed = _LEAST_HELD_GROUPS if pool.samples.groups or self.options.changes_loss else _LEAST_HELD_SCENES
        if self.goal.accuracy is not None:
            needed = _scenes_to_calibrate(self.goal)
        split = pool.one_hold_out(needed)
        scenes = count_groups(pool.scenes[split.held.numpy()])
        if encoder.reads_texts:
            reason = 'An image and text model stays frozen, so that it keeps knowing the class names.'
        elif scenes < needed:
            reason = (
                f'The backbone stays frozen: a fine-tune is judged on {needed} held-out scenes, and there are {scenes}.'
            )
        else:
            if not compat.is_installed('mmpretrain'):
                raise HclError(f'A fine-tune needs OpenMMLab, and --preset fast does not. {compat.INSTALL}')
            return split
        if self.options.changes_loss:
            raise HclError(f'--hcl and --difficulty change the fine-tune. {reason} Drop them.')
        self.notes.append(reason)
        return None

    def _fine_tuned(
        self,
        name: str,
        plan: Plan,
        pool: Pool,
        split: Split,
        frozen: Solution,
        extra_files: list[str],
        test_files: list[str],
    ) -> Solution:
        """The fine-tuned solution if it is clearly better, and else the frozen one."""
        compat.require_stack()
        from hcl_mm.classifier.fine_tuning import FineTune, partly_tuned

        def embed(cache: EncoderCache, files: Sequence[str]) -> None:
            if plan.cache.token_store is not None:
                cache.fill_from_tokens(plan.cache, files)

        targets = pool.targets[split.held]
        # The folds train on other samples than the fine-tune does, so the frozen model is judged anew on its split.
        frozen_probs = solve(
            training_data(pool, plan.cache, extra_files), plan.cache.encoder, [split], split.train
        ).probs
        fine_tune = FineTune(name, plan, pool, split, self.options)
        encoder = fine_tune.run()
        trials = []
        for strength in STRENGTHS:
            cache = EncoderCache(partly_tuned(plan.cache.encoder, encoder, strength))
            embed(cache, [*(pool.samples.files or []), *extra_files])
            solution = solve(training_data(pool, cache, extra_files), cache.encoder, [split], pool.training_rows)
            lead = lead_of(solution.probs, frozen_probs, targets, pool.scenes[split.held.numpy()])
            trials.append(_Trial(strength, cache, solution, lead))
        best = max(trials, key=lambda trial: trial.lead.gain)
        before, after = (held_out_score(probs, targets) for probs in (frozen_probs, best.solution.probs))
        change = (
            f'The fine-tune, at {best.strength:.0%} strength, took the held-out score from {before:.1f} to {after:.1f}'
        )
        if best.lead.is_clear:
            self.notes.append(f'{change}. Its lead is over the standard error, so it is kept.')
            embed(best.cache, test_files)
        else:
            self.notes.append(f'{change}. That is no clear gain, so the frozen backbone is kept.')
        for trial in trials:
            if trial is not best or not best.lead.is_clear:
                trial.cache.store.delete()
        fine_tune.clean_up()
        return best.solution if best.lead.is_clear else frozen

    def _unlabelled_files(self, pool: Pool, splits: Splits, unlabelled: Any) -> list[str]:
        """Those that were given, and the blank rows; without copies of labelled or test photos, or held-out groups."""
        files = [] if unlabelled is None else read_photos(unlabelled, self.reader.scratch).files
        if blank := splits.unlabelled:
            held_groups = {
                group for split, part in splits.samples.items() if split != 'train' for group in part.groups or ()
            } - {None}
            groups = blank.groups or [''] * len(blank.ids)
            files += [file for file, group in zip(blank.files or (), groups) if group not in held_groups]
        seen = set(pool.contents.tolist())
        if 'test' in splits.samples:
            seen.update(content_ids(splits.samples['test']).tolist())
        by_content = dict(zip(as_numbers(file_digests(files)).tolist(), files))
        files = [by_content[content] for content in sorted(by_content.keys() - seen)[:_MOST_UNLABELLED]]
        return [files[row] for row in readable_rows(files, 'The unlabelled photos')]

    def _finish(self, pool: Pool, solution: Solution, name: str | None, is_fine_tuned: bool) -> None:
        """Make the model, and fit its rule."""
        encoder = solution.encoder
        trained = pool.samples.take(solution.train.numpy())
        truth, unknown = node_truth(pool.samples, pool.space)
        answers = torch.full((len(pool.samples),), -1)
        answers[solution.held] = solution.probs.argmax(1).masked_fill(~pool.can_score(solution.held), -1)
        method = solution.name
        if encoder is not None:
            papers = ['HCL'] * self.options.hcl + ['difficulty weights'] * self.options.difficulty
            state = ' with '.join(filter(None, ['fine-tuned', ' and '.join(papers)])) if is_fine_tuned else 'frozen'
            method = f'{encoder.name}, {state}, and {method}'
        if solution.head.settings.examples:
            self.notes.append(f'The model holds the features of {solution.head.settings.examples:,} training samples.')
        stored = StoredModel(
            source='The model',
            classes=pool.space.classes,
            activation=pool.space.activation,
            hierarchy=pool.space.hierarchy,
            counts=tuple(trained.counts().tolist()),
            samples={
                'contents': torch.from_numpy(np.unique(pool.contents[solution.train.numpy()])),
                'places': torch.zeros(0, dtype=torch.long),
                'is_carved': False,
                'groups': torch.from_numpy(np.setdiff1d(group_ids(trained), [0])),
            },
            feature_names=pool.samples.feature_names,
            chosen_on='val' if is_fine_tuned else None,
            choices=1 + len(STRENGTHS) if is_fine_tuned else None,
            method=method,
            recipe=self._recipe(name, encoder, is_fine_tuned),
            holdout=HoldoutRecord(
                contents=torch.from_numpy(pool.contents),
                parts=torch.from_numpy(pool.parts),
                answers=answers,
                labels=label_nodes(truth, pool.space),
                class_scores=class_scores(solution.probs, pool.targets[solution.held]),
            ),
        )
        self.model = Model.solved(stored, encoder, solution.head, solution.familiarity)
        rows = solution.held.numpy()
        unknown = None if unknown is None else unknown[rows]
        held = HeldOut(solution.probs, truth[rows], unknown, pool.scenes[rows], solution.held_familiarity)
        held = replace(held, choices=stored.choices or 1)
        self.held_out = HeldOutSets(held, torch.from_numpy(pool.parts[rows] == VALIDATION))
        if len(held):
            calibrate(self.model, self.held_out.for_goal(self.goal), self.goal, None)

    def _from_names(self, val: Data, test: Data, unlabelled: Any) -> FitResult:
        tree = self.reader.tree
        if tree is None:
            raise HclError('There is nothing to fit. Give labelled data, or a taxonomy with --hierarchy.')
        if unlabelled is not None or self.options.changes_loss:
            raise HclError(
                '--unlabelled, --hcl and --difficulty need some labelled photos too. hcl-mm suggest picks them.'
            )
        if self.goal.accuracy is not None and val is None:
            raise HclError('A promised accuracy needs labelled photos to be measured on. Give them with --val.')
        name = self.options.backbone or TEXT_BACKBONE
        encoder = build_encoder(name, self.options.size, [], self.options)
        if not encoder.reads_texts:
            raise HclError(f'{name}: reads no text, so it needs labelled photos. Give some, or use {TEXT_BACKBONE}.')
        space = LabelSpace.fit(tree, [tree.names[leaf] for leaf in tree.leaves], 'softmax')
        method = f'{encoder.name}, frozen, and the class names alone'
        recipe = self._recipe(name, encoder, False)
        stored = StoredModel('The model', space.classes, 'softmax', space.hierarchy, method=method, recipe=recipe)
        self.model = Model.solved(stored, encoder, head_from_names(embed_names(encoder, space), encoder.widths), None)
        result = FitResult(method)
        if val is not None:
            samples = self.reader.read_for(space, True, val, 'val')
            result.validation = evaluate(self.model, samples)
            result.held_out = f'{len(samples):,} validation samples'
            held = predict_held_out(self.model, samples, 'val', self.options.scenes)
            self.held_out = HeldOutSets(held, torch.ones(len(held), dtype=torch.bool))
            calibrate(self.model, held, self.goal, None)
        if test is not None:
            result.test = evaluate(self.model, self.reader.read_for(space, True, test, 'test'))
        return result

    def _recipe(self, name: str | None, encoder: Encoder | None, is_fine_tuned: bool) -> Recipe:
        return Recipe(
            preset=self.preset,
            backbone=name and portable_name(name),
            size=encoder.settings.resize.size if encoder else None,
            seed=self.options.seed or 0,
            is_fine_tuned=is_fine_tuned,
            hcl=self.options.hcl,
            difficulty=self.options.difficulty,
            has_taxonomy=self.reader.tree is not None,
        )


def _scenes_to_calibrate(goal: Goal) -> int:
    """Twice the fewest that can carry the promise; without one, as for 95%."""
    return 2 * samples_needed(goal.accuracy or 0.95, goal.assurance or ASSURANCE)
