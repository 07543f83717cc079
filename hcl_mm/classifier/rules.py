"""The rule that a command answers by: the model's own, or another that the user asks for."""

from dataclasses import replace
from pathlib import Path

from torch import Tensor

from hcl_mm.classifier.model import Model
from hcl_mm.decision.decoders import just_under
from hcl_mm.decision.levels import allowed_nodes
from hcl_mm.decision.rule import DecisionRule
from hcl_mm.decision.unfamiliar import NEVER
from hcl_mm.errors import HclError, warn
from hcl_mm.formats.classes import ClassesLike, read_classes
from hcl_mm.formats.options import NONE


def restriction(model: Model, within: str | None, only: ClassesLike | None) -> Tensor | None:
    """``(C,)`` booleans of the nodes that may be answered; None is all."""
    names = None if only is None else read_classes(only, unique=False, known=model.space.hierarchy.spellings())
    return allowed_nodes(model.space, within, names, str(only) if isinstance(only, str | Path) else 'only')


def rule_for(
    model: Model,
    decoder: str | None = None,
    thr: float | None = None,
    topk: int | None = None,
    confidence: float | None = None,
    level: str | int | None = None,
    within: str | None = None,
    only: ClassesLike | None = None,
    per: str | None = None,
) -> DecisionRule:
    """A model's own rule, or the one that the flags of ``predict`` choose. ``per`` is what is answered for."""
    rule = model.rule
    if _unit(per) != _unit(model.recipe.per):
        rule = _without_promise(rule, f'{_unit(model.recipe.per)}, and not for {_unit(per)}', '--per')
    allowed = restriction(model, within, only)
    if allowed is not None and allowed.tolist() != (rule.to_dict()['allowed'] or [True] * len(allowed)):
        rule = _without_promise(rule, 'other classes than these', '--within or --only')
        rule = rule.changed(allowed=allowed)
    ways: dict[str, object] = {}
    if decoder == 'back_off' or (confidence is not None and (decoder, thr, topk) == (None, None, None)):
        if level is not None:
            raise HclError('A decoder chooses the level of its answer itself. Give a decoder or a level, not both.')
        is_promised = confidence is None and rule.threshold is not None
        ways['threshold'] = rule.threshold if is_promised else just_under(0.5 if confidence is None else confidence)
    elif confidence is not None:
        warn('confidence is for the back_off decoder, and plays no part in this rule.')
    if decoder not in (None, 'back_off'):
        ways['decoder'] = decoder
    if thr is not None:
        ways['thresholds'] = [float(thr)] * len(model.space.hierarchy)
    if topk is not None:
        ways['topk'] = topk
    if len(ways) > 1:
        raise HclError('A decoder, a threshold and a top k are three rules for choosing labels. Give one.')
    return rule.changed(**ways, level=level)


def _unit(per: str | None) -> str:
    return 'single samples' if per in (None, NONE) else f'visits by {per}'


def _without_promise(rule: DecisionRule, promised_for: str, flag: str) -> DecisionRule:
    if rule.threshold is None:
        return rule
    warn(
        f'The accuracy was promised for {promised_for}, so each answer is the best leaf, with no promise. For one, '
        f'give the same {flag} to hcl-mm calibrate.'
    )
    return rule.changed(threshold=None, flag=rule.flag and replace(rule.flag, borderline=NEVER))
