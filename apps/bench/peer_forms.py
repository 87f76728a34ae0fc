"""The ways that a peer can do the work of each kind of case. The fastest one counts."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import graphsage_peer
import peer_training
import torch
from torch import Tensor

Run = Callable[[], object]
Work = dict[str, Any]

DTYPES = {"f64": torch.float64, "f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}


@dataclass
class Form:
    name: str
    make: Callable[[], Run]
    compiles: bool = False
    replays: bool = True  # If false, it cannot be captured, or runs as a graph already.
    steps: int = 1  # In one call.


def random(work: Work, *shape: int, draw: Callable[..., Tensor] = torch.randn) -> Tensor:
    offset = work.get("offset", 0)
    flat = draw(offset + math.prod(shape), dtype=DTYPES[work.get("dtype", "f32")])
    return flat[offset:].view(shape)


def compiled(function: Callable[..., object]) -> Callable[..., object]:
    torch.compiler.reset()
    return torch.compile(function, dynamic=False)


def optimizer_step(work: Work) -> Run:
    """The norm is the finite check, and clipping rides on a fused optimizer's gradient scale."""
    sizes = work.get("sizes") or [work["size"]] * work["tensors"]
    weights = [random(work, size) for size in sizes]
    gradients = [random(work, size) for size in sizes]
    masters = [weight.float() for weight in weights]
    wide = [gradient.float() for gradient in gradients]
    for master, gradient in zip(masters, wide, strict=True):
        master.grad = gradient
    on_gpu = masters[0].is_cuda
    makers: dict[str, Callable[[], torch.optim.Optimizer]] = {
        "adamw": lambda: torch.optim.AdamW(masters, 1e-4, fused=True, capturable=on_gpu),
        "adam": lambda: torch.optim.Adam(masters, 1e-4, fused=True, capturable=on_gpu),
        "sgd": lambda: torch.optim.SGD(masters, 1e-4, momentum=0.9, fused=True),
        "adagrad": lambda: torch.optim.Adagrad(masters, 1e-4, fused=not on_gpu, foreach=on_gpu),
        "rmsprop": lambda: torch.optim.RMSprop(masters, 1e-4, foreach=True, capturable=on_gpu),
    }
    with torch.device("cpu"):  # Where Adagrad's counts have to be.
        optimizer = makers[work.get("optimizer", "adamw")]()
        optimizer.step()

    def step() -> None:
        if masters[0] is not weights[0]:
            torch._foreach_copy_(wide, gradients)
        if not work.get("unguarded"):
            norm = torch.stack(torch._foreach_norm(gradients, 2, torch.float32)).norm()
            if optimizer.defaults.get("fused"):
                vars(optimizer).update(
                    grad_scale=norm.clamp(min=1), found_inf=1 - norm.isfinite().float()
                )
            else:
                torch._foreach_div_(wide, norm.clamp(min=1))
        optimizer.step()
        if masters[0] is not weights[0]:
            torch._foreach_copy_(weights, masters)

    return step


def compiled_adamw(work: Work) -> Run:
    """The update is compiled once for each size of tensor."""
    torch.compiler.reset()
    count = torch.zeros(())
    tensors = [
        (random(work, n), random(work, n), torch.randn(n), torch.zeros(n), torch.zeros(n))
        for n in work["sizes"]
    ]

    def update(own: tuple[Tensor, ...], norm: Tensor) -> None:
        weight, gradient, master, mean, square = own
        used = gradient.float() / norm.clamp(min=1)
        new_mean, new_square = mean.lerp(used, 0.1), square.lerp(used * used, 0.001)
        root = (new_square / (1 - 0.999**count)).sqrt() + 1e-8
        moved = master * (1 - 1e-6) - 1e-4 * new_mean / (1 - 0.9**count) / root
        for old, new in ((mean, new_mean), (square, new_square), (master, moved)):
            old.copy_(new.where(norm.isfinite(), old))
        weight.copy_(master)

    def step(update: Callable[..., object]) -> None:
        norm = torch.stack(
            torch._foreach_norm([own[1] for own in tensors], 2, torch.float32)
        ).norm()
        count.add_(norm.isfinite())
        for own in tensors:
            update(own, norm)

    if len(tensors) < 10:  # So few are compiled together.
        return partial(compiled(step), update)
    torch._dynamo.config.recompile_limit = 100
    return partial(step, compiled(update))


def step_forms(work: Work) -> list[Form]:
    if work["optimizer"] in ("lion", "lamb"):  # PyTorch has neither.
        return []
    forms = [Form("torch.optim", partial(optimizer_step, work))]
    is_usual = work["optimizer"] == "adamw" and work["dtype"] == "bf16" and len(work) == 4
    if is_usual and len(work["sizes"]) < 150:
        forms.append(Form("torch.compile", partial(compiled_adamw, work), compiles=True))
    return forms


def statistics_forms(work: Work) -> list[Form]:
    def statistics(x: Tensor) -> tuple[object, ...]:
        counts = x.isnan().sum(), x.isinf().sum(), (x == 0).sum()
        return *counts, x.amin(), x.amax(), x.mean(dtype=torch.float32)

    def of_each(function: Callable[..., object]) -> Run:
        tensors = [random(work, size) for size in work["sizes"]]
        return lambda: [function(tensor) for tensor in tensors]

    if work["dtype"] not in DTYPES:  # PyTorch does not reduce fp8.
        return []
    torch._dynamo.config.recompile_limit = 100
    return [
        Form("PyTorch", lambda: of_each(statistics)),
        Form("torch.compile", lambda: of_each(compiled(statistics)), compiles=True),
    ]


def reduce(work: Work) -> Run:
    kinds: dict[str, Callable[..., Tensor]] = {
        "sum": torch.sum,
        "mean": torch.mean,
        "min": torch.amin,
        "max": torch.amax,
        "l2": torch.linalg.vector_norm,
    }
    return partial(
        kinds[work["kind"]], random(work, work["rows"], work["columns"]), dim=work["axis"]
    )


def draw_forms(work: Work) -> list[Form]:
    rows, draws = work["rows"], work["draws"]
    weights = partial(random, work, rows, work["categories"], draw=torch.rand)

    def search(source: Tensor) -> Tensor:
        # The scan of one dimension has a faster kernel.
        sums = source.squeeze(0).cumsum(-1, dtype=torch.float32).view(rows, -1)
        return torch.searchsorted(sums, torch.rand(rows, draws, device=sums.device) * sums[:, -1:])

    if work["op"] == "distinct":
        return [Form("multinomial", lambda: partial(torch.multinomial, weights(), draws))]

    def multinomial(source: Tensor) -> Tensor:
        return torch.multinomial(source.float(), draws, True)  # Its 16-bit sums would overflow.

    return [
        Form("multinomial", lambda: partial(multinomial, weights())),
        Form("cumsum, searchsorted", lambda: partial(search, weights())),
    ]


def top_p(work: Work) -> Run:
    logits = random(work, work["rows"], work["categories"]).mul_(3)

    def draw() -> Tensor:
        shares, order = logits.softmax(1, dtype=torch.float32).sort(descending=True)
        kept = shares * (shares.cumsum(1) - shares < 0.9)
        return order.gather(1, torch.multinomial(kept, 1))

    return draw


def gather(work: Work) -> Run:
    rows, columns = work["rows"], work["columns"]
    if work.get("on_host"):
        table = peer_training.in_place(torch.empty(rows, columns, device="cpu", pin_memory=True))
    else:
        table = random(work, rows, columns)
    wanted = torch.randint(rows, (work["requests"],))
    if not work.get("on_host"):
        return partial(table.index_select, 0, wanted)

    def in_address_order() -> Tensor:
        ordered, places = wanted.int().sort()
        read = table.index_select(0, ordered)
        return torch.empty_like(read).index_copy_(0, places, read)

    return in_address_order


def fill(work: Work) -> Run:
    output = random(work, work["count"])
    if work["op"] == "dropout_mask":
        return partial(output.bernoulli_, 0.5)
    return output.uniform_ if work["op"] == "uniform" else output.normal_


def cross_entropy(work: Work) -> Run:
    logits = random(work, work["rows"], work["classes"]).requires_grad_()
    labels = torch.zeros(work["rows"], dtype=torch.int64)
    return lambda: torch.autograd.grad(torch.nn.functional.cross_entropy(logits, labels), logits)


def neighbours(work: Work) -> Run:
    offsets = torch.arange(work["nodes"] + 1) * work["degree"]
    edges = torch.randint(work["nodes"], (work["nodes"] * work["degree"],))
    seeds = torch.randint(work["nodes"], (work["seeds"],))
    return partial(graphsage_peer.sample_hop, offsets, edges, seeds, work["fanout"])


def tree_mean(work: Work) -> Run:
    """Every parent has all of its children, and this knows it."""
    parents, fanout = work["parents"], work["fanout"]
    rows = random(work, parents * (1 + fanout), work["columns"])
    return lambda: torch.cat([rows[:parents], rows[parents:].view(parents, fanout, -1).mean(1)], 1)


def train_forms(work: Work) -> list[Form]:
    arguments = work["rows"], work["batch"], work["widths"], work["dtype"] == "bf16"
    scan = partial(peer_training.mlp_in_jax, *arguments)
    return [
        Form("PyTorch", partial(peer_training.mlp_in_torch, *arguments)),
        Form("JAX scan", scan, compiles=True, replays=False, steps=peer_training.SCANNED_STEPS),
    ]


def graphsage_forms(work: Work) -> list[Form]:
    if work["gpu_memory"] != "0" or not work["prefetch"]:
        return []
    return [Form("torch.compile", graphsage_peer.make_step, compiles=True, replays=False)]


def of(work: Work) -> list[Form]:
    several = {
        "step": step_forms,
        "statistics": statistics_forms,
        "multinomial": draw_forms,
        "distinct": draw_forms,
        "train": train_forms,
        "graphsage": graphsage_forms,
    }
    single = {
        "reduce": reduce,
        "top-p": top_p,
        "gather": gather,
        "uniform": fill,
        "normal": fill,
        "dropout_mask": fill,
        "cross_entropy": cross_entropy,
        "neighbours": neighbours,
        "tree_mean": tree_mean,
    }
    op = work["op"]
    if op == "enqueue":
        return [Form("torch.optim", partial(optimizer_step, work), replays=False)]
    if op in single:
        return [Form("PyTorch", partial(single[op], work))]
    return several[op](work) if op in several else []
