# nanoGPT's small model for Tiny Shakespeare.
gpt: {layers: 4, heads: 4, width: 128, context: 64, steps: 2000}

hooks:
  - {type: sampler, batch_size: 12}
  - {type: gather}
  - {type: check_numerics}
  - {type: clip_grad_norm, max_norm: 1.0}
  - &adamw
    type: adamw
    exclude: ["*norm*"]
    lr: 1e-3
    betas: [0.9, 0.99]
    weight_decay: 0.1
    schedule: {type: cosine, warmup: 100, final: 0.1}
  - {<<: *adamw, name: norms, params: ["*norm*"], exclude: [], weight_decay: 0}
