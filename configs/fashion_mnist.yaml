# Fashion-MNIST (Zalando SE, MIT licence), from the package dataset-fashion-mnist.
device: auto
seed: 1
prefetch: true

hooks:
  - {type: sampler}
  - {type: gather}
  - {type: check_numerics}
  - {type: clip_grad_norm, max_norm: 1.0}
  - {type: adamw, lr: 2e-3, weight_decay: 0.01, schedule: {type: cosine}}

data:
  train:
    features: /usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz
    labels: /usr/share/datasets/fashion-mnist/train-labels-idx1-ubyte.gz
  test:
    features: /usr/share/datasets/fashion-mnist/t10k-images-idx3-ubyte.gz
    labels: /usr/share/datasets/fashion-mnist/t10k-labels-idx1-ubyte.gz
  scale: 0.00392156862

model: {type: mlp, hidden: [256, 128], dtype: bf16}
train: {steps: 5000, batch_size: 256, checkpoint_every: 1000}
