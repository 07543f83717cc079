"""The first step of a fit: choosing the network, and turning the samples into its features."""

from hcl_mm.classifier.backbone_choice import choose_backbone
from hcl_mm.classifier.model import Model
from hcl_mm.classifier.planning import Plan, Workload, build_encoder, make_plan
from hcl_mm.classifier.training_set import TrainingSet
from hcl_mm.classifier.workspace import Workspace
from hcl_mm.device import choose_device
from hcl_mm.encoders.encoder import Encoder
from hcl_mm.heads.data import Split
from hcl_mm.recipe import DEFAULT_BACKBONE, LARGE_BACKBONES, Recipe


def choose_encoder(
    data: TrainingSet, recipe: Recipe, workspace: Workspace, previous: Model | None
) -> tuple[str, Encoder, list[str]]:
    """The backbone's name, its frozen encoder, and notes on the choice.

    ``previous`` is an earlier model that holds the very network of the recipe. Its features are cached already.
    """
    if recipe.preset == 'best' and recipe.backbone is None:
        name, encoder, note = choose_backbone(LARGE_BACKBONES, data, recipe, workspace)
        return name, encoder, [note]
    name = recipe.backbone or DEFAULT_BACKBONE
    if previous is not None:
        return name, previous.encoder.to(choose_device(workspace.device)), []
    items = data.table.of_split('train').items or []
    return name, build_encoder(name, recipe.size, items, recipe.weights, workspace.device), []


def embed_samples(
    name: str,
    encoder: Encoder,
    data: TrainingSet,
    fine_tune: Split | None,
    recipe: Recipe,
    workspace: Workspace,
    seconds_used: float,
) -> Plan:
    """Announce a plan, and fill its cache with all but the test data, which goes the way of ``predict`` at the end."""
    items = [*(data.table.items or []), *data.unlabelled]
    workload = Workload([*items, *(data.test.items or [])], len(fine_tune.train) if fine_tune else 0)
    plan = make_plan(name, encoder, workload, recipe, seconds_used)
    workspace.say(plan.describe())
    plan.cache.fill(items)
    return plan
