"""Whole steps of an MLP: a weighted draw, a gather, both passes, a check, clipping and AdamW."""

import os
from collections.abc import Callable
from itertools import pairwise
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, nn

SCANNED_STEPS = 500


def in_place(pinned: Tensor) -> Tensor:
    """Pinned memory as if it were the GPU's, and as 64-bit words, for wide loads."""
    words = pinned.view(torch.int64)
    interface = {
        "shape": tuple(words.shape),
        "typestr": "<i8",
        "data": (words.data_ptr(), False),
        "version": 2,
    }
    holder = SimpleNamespace(keeps=pinned, __cuda_array_interface__=interface)
    return torch.as_tensor(holder, device="cuda")


def mlp_in_torch(rows: int, batch: int, widths: list[int], in_bf16: bool) -> Callable[[], None]:
    features, labels = torch.randn(rows, widths[0]), torch.arange(rows) % widths[-1]
    weights = torch.rand(rows)
    layers = [part for sizes in pairwise(widths) for part in (nn.Linear(*sizes), nn.ReLU())]
    model = nn.Sequential(*layers[:-1])
    optimizer = torch.optim.AdamW(model.parameters(), fused=True, capturable=features.is_cuda)

    def step() -> None:
        drawn = torch.multinomial(weights, batch, True)
        optimizer.zero_grad()
        with torch.autocast(features.device.type, torch.bfloat16, in_bf16, cache_enabled=False):
            loss = nn.functional.cross_entropy(model(features[drawn]), labels[drawn])
        loss.backward()  # type: ignore[no-untyped-call]
        norm = nn.utils.get_total_norm([p.grad for p in model.parameters() if p.grad is not None])
        vars(optimizer).update(grad_scale=norm.clamp(min=1), found_inf=1 - norm.isfinite().float())
        optimizer.step()

    return step


def mlp_in_jax(rows: int, batch: int, widths: list[int], in_bf16: bool) -> Callable[[], None]:
    """Many steps in one compiled scan. The weights' running sums are worked out once."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    import jax  # type: ignore[import-not-found]
    import optax  # type: ignore[import-not-found]

    jnp, key = jax.numpy, jax.random.key(1)
    dtype = jnp.bfloat16 if in_bf16 else jnp.float32
    data = (
        jax.random.normal(key, (rows, widths[0])),
        jnp.arange(rows) % widths[-1],
        jax.random.uniform(key, (rows,)).cumsum(),
    )
    layers = [(jax.random.normal(key, (m, n)) / m**0.5, jnp.zeros(n)) for m, n in pairwise(widths)]
    optimizer = optax.chain(optax.clip_by_global_norm(1), optax.adamw(1e-3))

    def loss_of(layers: Any, hidden: Any, labels: Any) -> Any:
        for depth, (weight, bias) in enumerate(layers):
            hidden = jax.nn.relu(hidden) if depth > 0 else hidden.astype(dtype)
            hidden = hidden @ weight.astype(dtype) + bias.astype(dtype)
        return optax.softmax_cross_entropy_with_integer_labels(hidden.astype("f4"), labels).mean()

    def scan(start: Any, features: Any, labels: Any, sums: Any) -> Any:
        def step(before: Any, key: Any) -> tuple[Any, None]:
            points = jax.random.uniform(key, (batch,), maxval=sums[-1])
            drawn = jnp.searchsorted(sums, points, method="scan_unrolled")
            gradients = jax.grad(loss_of)(before[0], features[drawn], labels[drawn])
            moves, state = optimizer.update(gradients, before[1], before[0])
            is_finite = jnp.isfinite(optax.tree.norm(gradients))
            after = optax.apply_updates(before[0], moves), state
            return jax.tree.map(lambda a, b: jnp.where(is_finite, a, b), after, before), None

        return jax.lax.scan(step, start, jax.random.split(key, SCANNED_STEPS), unroll=4)[0]

    jitted, start = jax.jit(scan), (layers, optimizer.init(layers))

    def run() -> None:
        jax.block_until_ready(jitted(start, *data))

    return run
