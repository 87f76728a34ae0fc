device: auto
seed: 0
threads: 0
plugins: []
prefer: []
frozen: []
prefetch: false
tables:
  gpu_memory: auto
  peers: []
history_steps: 32
ring_records: 32768
hooks:
  - type: guard
    name: guard
    max_skips: 100
    scan: true
  - type: sampler
    name: sampler
    mode: shuffled
    weights: row_weights
    labels: data.labels
    output: batch.indices
  - type: gather
    name: gather
    tables: ["*"]
    exclude: []
    indices: batch.indices
    from: data
    to: batch
    padded: false
    scale: 1
  - type: check_numerics
    name: check_numerics
    level: 0
    every: 1
    start: 1
    stop: 0
    record_every: 10
    tensors: ["*"]
    exclude: []
    probes: ["*"]
    exclude_probes: []
    stack_trace: false
  - type: loss_scale
    name: loss_scale
    scale: 65536
    dynamic: true
    growth_factor: 2
    backoff_factor: 0.5
    growth_interval: 2000
    hysteresis: 1
    min_scale: 1
  - type: skip_spikes
    name: skip_spikes
    threshold: 6
    window: 128
    warmup: 32
  - type: adamw
    name: adamw
    lr: 0.05
    betas: [0.9, 0.999]
    eps: 1e-08
    weight_decay: 0.01
    decoupled_weight_decay: true
    amsgrad: false
    params: [fc1.*]
    exclude: []
    maximize: false
    zero_grad: false
    state: full
    stochastic_rounding: false
    schedule:
      type: constant
      steps: 20
      warmup: 0
      final: 0
      decay_steps: 0
      step_size: 0
      gamma: 0.1
  - type: adam
    name: adam
    lr: 0.05
    betas: [0.9, 0.999]
    eps: 1e-08
    weight_decay: 0
    decoupled_weight_decay: false
    amsgrad: false
    params: [fc2.*]
    exclude: []
    maximize: false
    zero_grad: false
    state: compact
    stochastic_rounding: false
    schedule:
      type: constant
      steps: 20
      warmup: 0
      final: 0
      decay_steps: 0
      step_size: 0
      gamma: 0.1
  - type: ema
    name: ema
    decay: 0.999
    params: ["*"]
    exclude: []
data:
  train:
    file: train.csv
  holdout: 0.2
  ignore_columns: [id]
  standardize: true
  scale: 1
  features_tensor: features
  labels_tensor: labels
  directed: false
  edges_on_host: false
model:
  type: mlp
  hidden: [4]
  dropout: 0
  dtype: bf16
train:
  steps: 20
  batch_size: 4
  checkpoint_every: 1000
  eval_every: 10
  graph: true
