"""Holds the optimizers against torch.optim, and opens a checkpoint with safetensors.

Run with pytest. STEPWELL_BUILD is the build folder, and STEPWELL_DEVICE is cpu or cuda.
"""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors import safe_open

BUILD = Path(os.environ.get("STEPWELL_BUILD", Path(__file__).parents[2] / "build"))
DEVICE = os.environ.get("STEPWELL_DEVICE", "cpu")
COUNT, STEPS = 5003, 100

VARIANTS = [
    ("Adam", {}),
    ("Adam", {"lr": 1e-2, "betas": [0.8, 0.95], "weight_decay": 0.1, "amsgrad": True}),
    ("Adam", {"eps": 1e-4, "maximize": True, "weight_decay": 0.2, "decoupled_weight_decay": True}),
    ("AdamW", {}),
    ("AdamW", {"lr": 3e-3, "weight_decay": 0.5, "amsgrad": True, "maximize": True}),
    ("SGD", {}),
    ("SGD", {"lr": 1e-2, "momentum": 0.9, "dampening": 0.3, "weight_decay": 0.05}),
    ("SGD", {"momentum": 0.95, "nesterov": True, "maximize": True, "weight_decay": 0.1}),
    ("Adagrad", {}),
    ("Adagrad", {"lr_decay": 0.05, "weight_decay": 0.1, "initial_accumulator_value": 0.5}),
    ("Adagrad", {"eps": 1e-3, "maximize": True}),
    ("RMSprop", {}),
    ("RMSprop", {"lr": 1e-3, "alpha": 0.9, "momentum": 0.7, "centered": True}),
    ("RMSprop", {"eps": 1e-4, "weight_decay": 0.1, "maximize": True}),
]


@pytest.fixture(scope="module")
def rows():
    """The first weights, then a gradient for each step."""
    return np.random.default_rng(1).standard_normal((1 + STEPS, COUNT), dtype=np.float32)


def run_stepwell(hooks, rows, folder):
    rows.tofile(folder / "in")
    config = json.dumps({"device": DEVICE, "hooks": hooks})
    files = [folder / name for name in ("in", "out", "state.safetensors")]
    subprocess.run([BUILD / "bin/replay_gradients", config, str(COUNT), *files], check=True)
    return torch.from_numpy(np.fromfile(folder / "out", dtype=np.float32))


def run_pytorch(name, options, rows, before=None, schedule=None):
    weight = torch.nn.Parameter(torch.tensor(rows[0]))
    optimizer = getattr(torch.optim, name)([weight], **options)
    scheduler = schedule(optimizer) if schedule else None
    for gradient in rows[1:]:
        weight.grad = torch.tensor(gradient)
        if before:
            before(weight)
        optimizer.step()
        if scheduler:
            scheduler.step()
    return weight.detach(), optimizer.state[weight]


def assert_same_to_rounding(found, expected):
    torch.testing.assert_close(found, expected, rtol=2e-6, atol=2e-6)


@pytest.mark.parametrize(("name", "options"), VARIANTS)
def test_optimizer_agrees(name, options, rows, tmp_path):
    found = run_stepwell([{"type": name.lower(), **options}], rows, tmp_path)
    assert_same_to_rounding(found, run_pytorch(name, options, rows)[0])


def test_clipping_and_cosine_schedule_agree(rows, tmp_path):
    def clip(weight):
        torch.nn.utils.clip_grad_norm_(weight, 30)
        torch.nn.utils.clip_grad_value_(weight, 0.5)

    def cosine(optimizer):
        return torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, STEPS)

    hooks = [
        {"type": "clip_grad_norm", "max_norm": 30},
        {"type": "clip_grad_value", "clip_value": 0.5},
        {"type": "sgd", "lr": 0.1, "schedule": {"type": "cosine", "steps": STEPS}},
    ]
    expected, _ = run_pytorch("SGD", {"lr": 0.1}, rows, clip, cosine)
    assert_same_to_rounding(run_stepwell(hooks, rows, tmp_path), expected)


def test_safetensors_opens_a_checkpoint(rows, tmp_path):
    found = run_stepwell(["adamw"], rows, tmp_path)
    _, state = run_pytorch("AdamW", {}, rows)
    with safe_open(tmp_path / "state.safetensors", "pt") as file:
        assert file.metadata()["stepwell.version"] == "1"
        assert torch.equal(file.get_tensor("w"), found)
        assert file.get_tensor("adamw/w/step").item() == STEPS
        assert_same_to_rounding(file.get_tensor("adamw/w/exp_avg_sq"), state["exp_avg_sq"])
