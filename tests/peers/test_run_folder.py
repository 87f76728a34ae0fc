"""Opens a run's files with the programs that they are written for: TensorBoard and Chromium."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

ROOT = Path(__file__).parents[2]
STEPWELL = Path(os.environ.get("STEPWELL_BUILD", ROOT / "build")) / "bin/stepwell"
NAME = "<script>document.title='ran'</script>\n<img src=x>"


def train(folder, steps, lr):
    hooks = ["sampler", "gather", "check_numerics", {"type": "adamw", "name": NAME, "lr": lr}]
    settings = [f"hooks={json.dumps(hooks)}", f"train.steps={steps}", "model.dtype=f16"]
    command = [
        STEPWELL,
        "train",
        ROOT / "configs/fashion_mnist.yaml",
        "--output",
        folder,
        "--resume",
    ]
    return subprocess.run(command + [f"--set={setting}" for setting in settings]).returncode


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Twenty good steps, and then a resumed run whose rate is far too high."""
    folder = tmp_path_factory.mktemp("run")
    assert train(folder, 20, 1e-3) == 0
    assert train(folder, 40, 1e3) == 3
    return folder


def test_tensorboard_reads_the_events(run):
    events = EventAccumulator(str(run)).Reload()
    rows = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    assert [event.step for event in events.Scalars("loss")] == list(range(1, 22))
    for tag in ("loss", "grad_norm", "lr/" + NAME):
        assert [e.value for e in events.Scalars(tag)] == pytest.approx([row[tag] for row in rows])


def test_chromium_shows_the_report_with_names_as_text(run, tmp_path):
    subprocess.run([STEPWELL, "report", run], check=True)
    browser = ["chromium", "--headless", "--no-sandbox", "--disable-background-networking"]
    browser += [f"--user-data-dir={tmp_path}", "--dump-dom", (run / "report.html").as_uri()]
    dom = subprocess.run(browser, check=True, capture_output=True, text=True, timeout=120).stdout
    assert f"<title>{run.name}</title>" in dom
    assert not re.search("<(script|img)", dom)
    headings = re.findall("<h2>(.*?)</h2>", dom)
    assert headings[:3] == ["The run halted", "The steps up to it", "Loss"]
    assert any(text.startswith("Learning rate: &lt;script&gt;") for text in headings)
    assert dom.count("<polyline") == 4
    assert 'fill="#d7263d"' in dom
