"""The first step of a fit: choosing the network, and turning the samples into its features."""

from hcl_mm.classifier.backbone_choice import fetch_large_backbones
from hcl_mm.classifier.model import Model
from hcl_mm.classifier.planning import Plan, Workload, build_encoder, make_plan
from hcl_mm.classifier.training_set import TrainingSet
from hcl_mm.classifier.workspace import Workspace
from hcl_mm.device import choose_device
from hcl_mm.encoders.encoder import Encoder
from hcl_mm.heads.data import Split
from hcl_mm.recipe import DEFAULT_BACKBONE, Recipe


def choose_encoder(
    data: TrainingSet, recipe: Recipe, workspace: Workspace, previous: Model | None
) -> tuple[str, Encoder]:
    """The backbone's name, and its frozen encoder.

    ``previous`` is an earlier model that holds the very network of the recipe, whose features are cached already. A
    fine-tune cannot start from its 8-bit form, but quantising the same weights gives that form again.
    """
    name = recipe.backbone or DEFAULT_BACKBONE
    if previous is not None and (recipe.preset == 'fast' or not previous.encoder.is_int8):
        return name, previous.encoder.to(choose_device(workspace.device))
    items = data.table.of_split('train').items or []
    like = None if previous is None else previous.encoder
    return name, build_encoder(name, recipe.size, items, recipe.weights, workspace.device, like)


def embed_samples(
    name: str,
    encoder: Encoder,
    data: TrainingSet,
    fine_tune: Split | None,
    recipe: Recipe,
    workspace: Workspace,
    start: float,
) -> Plan:
    """Announce a plan, and fill its cache with all but the test data, which goes the way of ``predict`` at the end."""
    adds_large_backbone = recipe.preset == 'best' and not encoder.reads_texts
    if adds_large_backbone:
        fetch_large_backbones()
    workload = Workload.of(data, len(fine_tune.train) if fine_tune else 0)
    plan = make_plan(name, encoder, workload, recipe, start)
    workspace.say(plan.describe() + (' A large backbone follows.' if adds_large_backbone else ''))
    plan.cache.fill(workload.items)
    return plan
