plugins: [build/anchored_sgd.so, build/dequantize.so, build/count_skips.so]
prefer: [dequantize]

hooks: [sampler, gather, count_skips, {type: anchored_sgd, lr: 0.05, schedule: cosine}]

data:
  train:
    features: /usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz
    labels: /usr/share/datasets/fashion-mnist/train-labels-idx1-ubyte.gz
  test:
    features: /usr/share/datasets/fashion-mnist/t10k-images-idx3-ubyte.gz
    labels: /usr/share/datasets/fashion-mnist/t10k-labels-idx1-ubyte.gz
  scale: 0.00392156862
train: {steps: 600}
