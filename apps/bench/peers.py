"""Times PyTorch on some of the cases of `stepwell bench`, and prints the two side by side.

Usage: python apps/bench/peers.py STEPWELL {cpu,cuda} [CASE...]
"""

import json
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial

import torch

Work = Callable[[], object]


def gpt2_sizes(width: int = 768, layers: int = 12) -> list[int]:
    matrices = [3 * width * width, width * width, 4 * width * width, 4 * width * width]
    vectors = [3 * width, 4 * width] + 6 * [width]
    return [50257 * width, 1024 * width, width, width] + layers * (matrices + vectors)


def adamw(device: str, guarded: bool, dtype: torch.dtype = torch.float32) -> Work:
    """Fused AdamW. When guarded, the norm is the finite check, and clipping rides on its scale."""
    masters = [torch.randn(size, device=device) for size in gpt2_sizes()]
    wide = [torch.randn_like(master) for master in masters]
    for master, gradient in zip(masters, wide, strict=True):
        master.grad = gradient
    weights = [master.to(dtype) for master in masters]
    gradients = [gradient.to(dtype) for gradient in wide]
    optimizer = torch.optim.AdamW(masters, lr=1e-4, fused=True, capturable=device == "cuda")

    def step() -> None:
        if guarded:
            norm = torch.nn.utils.get_total_norm(gradients, foreach=True).float()
            vars(optimizer).update(
                grad_scale=norm.clamp(min=1), found_inf=1 - norm.isfinite().float()
            )
        if dtype != torch.float32:
            torch._foreach_copy_(wide, gradients)
        optimizer.step()
        if dtype != torch.float32:
            torch._foreach_copy_(weights, masters)

    return step


def clipped_adamw(device: str) -> Work:
    """As PyTorch's documentation has it: clip in place, and then step."""
    weights = [torch.randn(size, device=device) for size in gpt2_sizes()]
    for weight in weights:
        weight.grad = torch.randn_like(weight)
    optimizer = torch.optim.AdamW(weights, lr=1e-4, fused=True, capturable=device == "cuda")
    return lambda: (torch.nn.utils.clip_grad_norm_(weights, 1), optimizer.step())


def multinomial(device: str, rows: int, categories: int, draws: int, replace: bool) -> Work:
    weights = torch.rand(rows, categories, device=device)
    return partial(torch.multinomial, weights, draws, replace)


CASES: dict[str, Callable[[str], Work]] = {
    "adamw/gpt2": partial(adamw, guarded=False),
    "step-f32/gpt2": partial(adamw, guarded=True),
    "step-f32/gpt2 clipped": clipped_adamw,
    "step/gpt2": partial(adamw, guarded=True, dtype=torch.bfloat16),
    "stats/f32/2^27": lambda device: torch.randn(2**27, device=device).sum,  # One sum, no more.
    "multinomial/1x2^20/2^20": lambda device: multinomial(device, 1, 2**20, 2**20, True),
    "distinct/1x2^20/4096": lambda device: multinomial(device, 1, 2**20, 4096, False),
}


def replayed(work: Work) -> Work:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        work()
    return graph.replay


def microseconds(work: Work, device: str) -> float:
    def sample(repeats: int) -> float:
        start = time.perf_counter()
        for _ in range(repeats):
            work()
        if device == "cuda":
            torch.cuda.synchronize()
        return (time.perf_counter() - start) * 1e6 / repeats

    sample(2)
    if device == "cuda":
        work = replayed(work)
    repeats = 1 + int(25_000 / sample(3))
    return statistics.median(sample(repeats) for _ in range(11))


def main(stepwell: str, device: str, *names: str) -> None:
    print(f"{'case':32}{'Stepwell, us':>14}{'PyTorch, us':>14}{'ratio':>8}")
    for name in names or CASES:
        command = [stepwell, "bench", name.split()[0], "--device", device, "--json"]
        ours = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)[0]["us"]
        theirs = microseconds(CASES[name](device), device)
        print(f"{name:32}{ours:14.1f}{theirs:14.1f}{theirs / ours:8.2f}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
