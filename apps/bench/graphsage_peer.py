"""The `graphsage/host` case in PyTorch, with bf16 features in pinned host memory.

It reads each distinct row once, in place and in address order, on other streams while the step
before computes. The model is compiled, and Adam is fused. Its draws are stratified, which is
cheaper than Stepwell's exact ones, and it checks nothing.
"""

from collections.abc import Callable

import torch
from peer_training import in_place
from torch import Tensor, nn

NODES, EDGES, FEATURES, CLASSES = 2_449_029, 61_859_140, 100, 47
TRAINING_NODES, BATCH, FANOUTS = 196_615, 1024, (15, 10, 5)


def power_law_graph() -> tuple[Tensor, Tensor]:
    uniform = torch.rand(2, EDGES, dtype=torch.float64, device="cuda")
    ends = (uniform**2 * NODES).long() * 1_000_003 % NODES
    targets, order = ends.flatten().sort()
    offsets = torch.searchsorted(targets, torch.arange(NODES + 1, device="cuda"))
    return offsets, ends.flip(0).flatten()[order].int()


def sample_hop(
    offsets: Tensor, neighbours: Tensor, nodes: Tensor, fanout: int
) -> tuple[Tensor, Tensor]:
    first = offsets[nodes]
    degree = (offsets[nodes + 1] - first)[:, None]
    slot = torch.arange(fanout, device=nodes.device)
    point = slot + torch.rand(len(nodes), fanout, device=nodes.device)
    place = torch.where(degree > fanout, (point * degree / fanout).long(), slot)
    edge = first[:, None] + place.minimum(degree - 1).clamp(min=0)
    children = neighbours[edge.clamp(max=len(neighbours) - 1)]
    return torch.cat([nodes, children.flatten()]), degree.clamp(max=fanout)


@torch.compile(dynamic=False)
def sample(offsets: Tensor, neighbours: Tensor, nodes: Tensor) -> tuple[Tensor, list[Tensor]]:
    counts = []
    for fanout in FANOUTS:
        nodes, count = sample_hop(offsets, neighbours, nodes, fanout)
        counts.append(count)
    return nodes, counts


class Sage(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        shapes = [(FEATURES, 256), (256, 256), (256, CLASSES)]
        self.layers = nn.ModuleList(nn.Linear(2 * wide, out) for wide, out in shapes)

    def forward(self, rows: Tensor, places: Tensor, counts: list[Tensor], labels: Tensor) -> Tensor:
        hidden = rows[places]
        for layer, count in zip(self.layers, reversed(counts), strict=True):
            if layer is not self.layers[0]:
                hidden = nn.functional.dropout(hidden.relu(), 0.5)
            children = hidden[len(count) :].view(len(count), -1, hidden.shape[1])
            present = torch.arange(children.shape[1], device="cuda") < count
            mean = (children * present[..., None]).float().sum(1) / count.clamp(min=1)
            hidden = layer(torch.cat([hidden[: len(count)], mean], 1).bfloat16())
        return nn.functional.cross_entropy(hidden.float(), labels)


def make_step() -> Callable[[], None]:
    offsets, neighbours = power_law_graph()
    table = in_place(torch.rand(NODES, FEATURES, device="cpu").bfloat16().pin_memory())
    model = Sage().cuda().bfloat16()
    loss_of = torch.compile(model)
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    main_stream = torch.cuda.current_stream()
    sampling, side = (torch.cuda.Stream(priority=p) for p in (-1, 0))  # type: ignore[no-untyped-call]

    torch.cuda.synchronize()

    def next_batch() -> tuple[Tensor, Tensor, list[Tensor], Tensor]:
        with torch.cuda.stream(sampling):
            seeds = torch.randint(TRAINING_NODES, (BATCH,), device="cuda")
            nodes, counts = sample(offsets, neighbours, seeds)
            distinct, places = torch.unique(nodes.int(), return_inverse=True)
            labels = seeds % CLASSES
        side.wait_stream(sampling)
        distinct.record_stream(side)
        with torch.cuda.stream(side):
            rows = table.index_select(0, distinct).view(torch.bfloat16)
        for tensor in (rows, places, labels, *counts):
            tensor.record_stream(main_stream)
        torch._dynamo.mark_dynamic(rows, 0)
        return rows, places, counts, labels

    batch = next_batch()

    def step() -> None:
        nonlocal batch
        main_stream.wait_stream(side)
        ready, batch = batch, next_batch()
        loss_of(*ready).backward()
        optimizer.step()
        optimizer.zero_grad()

    return step
