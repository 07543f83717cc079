"""The losses' forward and backward passes, beside their peers. Needs data/inaturalist and data/hmc."""

import argparse
from collections.abc import Callable

import torch
import torch.nn.functional as F
from timing import Work, arguments, compare
from torch import Tensor

from hcl_mm import Hierarchy
from hcl_mm.functional import descendant_max, max_constraint_loss
from hcl_mm.nn import HCLoss, SharingLinear, SoftmaxLoss

INATURALIST = 'data/inaturalist/edges/inat21.csv'
GO = 'data/hmc/cellcycle_GO.train.arff'


def backward(loss: Callable[[Tensor], Tensor], logits: Tensor) -> Work:
    """A forward and a backward pass."""
    return lambda: loss(logits.detach().requires_grad_()).backward()


def leaf_targets(hierarchy: Hierarchy, batch: int, device: torch.device) -> Tensor:
    """A random leaf for each sample, with its ancestors."""
    leaves = torch.tensor(hierarchy.leaves)[torch.randint(len(hierarchy.leaves), (batch,))]
    return descendant_max(F.one_hot(leaves, len(hierarchy)).float(), hierarchy).to(device)


def hcl_step(loss: HCLoss, logits: Tensor, targets: Tensor) -> tuple[Work, Tensor]:
    """The loss, its gradient and the selection, as a training step runs them; and each node's summed loss."""
    loss.checks_targets = False  # as for our data sets, whose targets are closed
    passes = backward(lambda z: loss(z, targets), logits)
    passes()

    def step() -> None:
        passes()
        loss.step(0)

    return step, loss.statistics[:-2].clone()


def check_sums(sums: Tensor, base: Tensor, hierarchy: Hierarchy) -> None:
    """Some nodes' sums against the plain maximum over their ancestors."""
    for node in range(0, len(hierarchy), 97):
        expected = base[:, hierarchy.closure[[node]].indices.tolist()].amax(1).sum()
        torch.testing.assert_close(sums[node], expected.double(), rtol=1e-3, atol=1e-3)


def node_head(name: str, hierarchy: Hierarchy, args: argparse.Namespace) -> None:
    """HCL with a logit a node, in the paper's form and in the default's, against BCE."""
    logits = torch.randn(256, len(hierarchy), device=args.device)
    targets = leaf_targets(hierarchy, 256, args.device)
    peer = backward(lambda z: F.binary_cross_entropy_with_logits(z, targets, reduction='sum') / len(z), logits)
    for form, options in (("paper's form", dict(release=None, handover=None)), ('default', {})):
        ours, sums = hcl_step(HCLoss(hierarchy, **options), logits, targets)
        check_sums(sums, F.binary_cross_entropy_with_logits(logits, targets, reduction='none'), hierarchy)
        compare(f'HCL, {name}, {form}; BCE', ours, peer, args)


def softmax_head(hierarchy: Hierarchy, args: argparse.Namespace) -> None:
    """HCL over the sums of a softmax, against cross entropy."""
    loss = HCLoss(hierarchy, activation='softmax')
    count = len(loss.space.classes)
    fitted = loss.space.hierarchy
    logits = torch.randn(256, count, device=args.device)
    labels = torch.randint(count, (256,), device=args.device)

    def cross_entropy(targets: Tensor) -> Work:
        return backward(lambda z: F.cross_entropy(z, targets), logits)

    ours, sums = hcl_step(loss, logits, labels)
    members = fitted.closure[:count].astype(float)
    nodes = logits.softmax(1).cpu().numpy() @ members
    truth = members[labels.tolist()].toarray()
    check_sums(sums.cpu(), F.binary_cross_entropy(torch.tensor(nodes), torch.tensor(truth), reduction='none'), fitted)
    compare('HCL, softmax over 10,000 leaves; cross entropy', ours, cross_entropy(labels), args)
    soft = F.one_hot(labels, count) * 0.9 + 0.1 / count
    ours = hcl_step(loss, logits, soft)[0]
    compare('The same on soft labels', ours, cross_entropy(soft), args)


def linear_heads(hierarchy: Hierarchy, args: argparse.Namespace) -> None:
    """Labels at any depth, the sharing head and both, against a linear head and cross entropy, on ResNets' features."""
    marginal = SoftmaxLoss(hierarchy, unknown=True)
    count = len(marginal.space.classes)
    fitted = marginal.space.hierarchy
    labels = torch.randint(count, (256,))
    members = fitted.closure[:count].tocsc()
    targets = F.one_hot(labels, count).float()
    for row, leaf in zip(targets[::2], labels[::2].tolist()):  # half of the labels stop at a random ancestor
        above = fitted.closure[[leaf]].indices.tolist()
        row[members[:, [above[torch.randint(len(above), ())]]].indices.tolist()] = torch.nan
    labels = labels.to(args.device)
    targets = targets.to(args.device)

    def passes(head: torch.nn.Module, loss: Callable, target: Tensor) -> Work:
        features = torch.randn(256, head.in_features, device=args.device)
        work = backward(lambda x: loss(head(x), target), features)
        return lambda: (head.zero_grad(), work())

    for width in (2048, 512):
        plain = torch.nn.Linear(width, count)
        sharing = SharingLinear(width, marginal.space)
        torch.nn.init.normal_(sharing.node_weights, std=0.01)
        plain.load_state_dict(
            {'weight': torch.tensor(members @ sharing.node_weights.detach().numpy()).float(), 'bias': sharing.bias}
        )
        plain = plain.to(args.device)
        sharing = sharing.to(args.device)
        some = torch.randn(256, width, device=args.device)
        expected = plain(some).logsumexp(1) - plain(some).masked_fill(targets == 0, -torch.inf).logsumexp(1)
        torch.testing.assert_close(marginal(sharing(some), targets), expected.mean(), rtol=1e-3, atol=0)
        peer = passes(plain, F.cross_entropy, labels)
        for name, ours in (
            ('Labels at any depth', passes(plain, marginal, targets)),
            ('The sharing head', passes(sharing, F.cross_entropy, labels)),
            ('Both', passes(sharing, marginal, targets)),
        ):
            compare(f'{name}, {width} features; a linear head with cross entropy', ours, peer, args, 7)


def max_constraint(hierarchy: Hierarchy, args: argparse.Namespace) -> None:
    """The max-constraint loss at batch 4, against its formula on a batch x C x C array."""
    logits = torch.randn(4, len(hierarchy), device=args.device)
    y = leaf_targets(hierarchy, 4, args.device)
    below = torch.tensor(hierarchy.closure.T.toarray(), dtype=torch.float32, device=args.device).contiguous()

    def dense(z: Tensor) -> Tensor:
        p = z.sigmoid()
        mixed = (1 - y) * (below * p[:, None]).max(2).values + y * (below * (y * p)[:, None]).max(2).values
        return F.binary_cross_entropy(mixed, y, reduction='sum')

    def ours(z: Tensor) -> Tensor:
        return max_constraint_loss(z, y, hierarchy).sum()

    torch.testing.assert_close(ours(logits), dense(logits), rtol=1e-4, atol=0)
    repeated = backward(ours, logits)
    compare(
        '100 max-constraint losses, GO; one dense',
        lambda: [repeated() for _ in range(100)],
        backward(dense, logits),
        args,
        3,
    )


def main() -> None:
    """Print the table."""
    args = arguments(__doc__)
    rows = {
        'inaturalist': lambda: node_head('iNaturalist 2021', Hierarchy.from_file(INATURALIST), args),
        'go': lambda: node_head('GO', Hierarchy.from_file(GO), args),
        'softmax': lambda: softmax_head(Hierarchy.from_file(INATURALIST), args),
        'linear': lambda: linear_heads(Hierarchy.from_file(INATURALIST), args),
        'constraint': lambda: max_constraint(Hierarchy.from_file(GO), args),
    }
    for name, row in rows.items():
        if args.only in name:
            row()


if __name__ == '__main__':
    main()
