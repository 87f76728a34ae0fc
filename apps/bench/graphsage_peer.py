"""The `graphsage/host` case in PyTorch, with bf16 features in pinned host memory.

It reads each distinct row once, in place and in address order, on other streams while the step
before computes. The model is compiled, and Adam is fused. Its draws are stratified, which is
cheaper than Stepwell's exact ones, and it checks nothing.

Usage: python apps/bench/graphsage_peer.py
"""

import time

import torch
from torch import Tensor, nn

NODES, EDGES, FEATURES, CLASSES = 2_449_029, 61_859_140, 100, 47
TRAINING_NODES, BATCH, FANOUTS = 196_615, 1024, (15, 10, 5)


class InPlace:
    """Shows pinned memory to PyTorch as if it were the GPU's."""

    def __init__(self, pinned: Tensor) -> None:
        self.pinned = pinned
        self.__cuda_array_interface__ = {
            "shape": tuple(pinned.shape),
            "typestr": "<i8",
            "data": (pinned.data_ptr(), False),
            "version": 2,
        }


def power_law_graph() -> tuple[Tensor, Tensor]:
    uniform = torch.rand(2, EDGES, dtype=torch.float64, device="cuda")
    ends = (uniform**2 * NODES).long() * 1_000_003 % NODES
    targets, order = ends.flatten().sort()
    offsets = torch.searchsorted(targets, torch.arange(NODES + 1, device="cuda"))
    return offsets, ends.flip(0).flatten()[order].int()


@torch.compile(dynamic=False)
def sample(offsets: Tensor, neighbours: Tensor, nodes: Tensor) -> tuple[Tensor, list[Tensor]]:
    counts = []
    for fanout in FANOUTS:
        first = offsets[nodes]
        degree = (offsets[nodes + 1] - first)[:, None]
        slot = torch.arange(fanout, device="cuda")
        point = slot + torch.rand(len(nodes), fanout, device="cuda")
        place = torch.where(degree > fanout, (point * degree / fanout).long(), slot)
        edge = first[:, None] + place.minimum(degree - 1).clamp(min=0)
        nodes = torch.cat([nodes, neighbours[edge.clamp(max=len(neighbours) - 1)].flatten()])
        counts.append(degree.clamp(max=fanout))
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
            children = hidden[len(count) :].unflatten(0, (len(count), -1))
            present = torch.arange(children.shape[1], device="cuda") < count
            mean = (children * present[..., None]).float().sum(1) / count.clamp(min=1)
            hidden = layer(torch.cat([hidden[: len(count)], mean], 1).bfloat16())
        return nn.functional.cross_entropy(hidden.float(), labels)


def main() -> None:
    offsets, neighbours = power_law_graph()
    pinned = torch.rand(NODES, FEATURES).bfloat16().view(torch.int64).pin_memory()
    table = torch.as_tensor(InPlace(pinned), device="cuda")  # As words, for wide loads.
    model = Sage().cuda().bfloat16()
    loss_of = torch.compile(model)
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    main_stream = torch.cuda.current_stream()
    sampling, side = (torch.cuda.Stream(priority=p) for p in (-1, 0))  # type: ignore[no-untyped-call]

    def next_batch() -> tuple[Tensor, Tensor, list[Tensor], Tensor]:
        with torch.cuda.stream(sampling):
            seeds = torch.randint(TRAINING_NODES, (BATCH,), device="cuda")
            nodes, counts = sample(offsets, neighbours, seeds)
            distinct, places = nodes.int().unique(return_inverse=True)
            labels = seeds % CLASSES
        side.wait_stream(sampling)
        distinct.record_stream(side)
        with torch.cuda.stream(side):
            rows = table.index_select(0, distinct).view(torch.bfloat16)
        for tensor in (rows, places, labels, *counts):
            tensor.record_stream(main_stream)
        torch._dynamo.mark_dynamic(rows, 0)
        return rows, places, counts, labels

    def microseconds(steps: int) -> float:
        batch = next_batch()
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(steps):
            main_stream.wait_stream(side)
            ready, batch = batch, next_batch()
            loss_of(*ready).backward()  # type: ignore[no-untyped-call]
            optimizer.step()
            optimizer.zero_grad()
        torch.cuda.synchronize()
        return (time.perf_counter() - start) * 1e6 / steps

    microseconds(5)
    print(f"PyTorch: {microseconds(50):.0f} us a step")


if __name__ == "__main__":
    main()
