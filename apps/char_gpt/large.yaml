# nanoGPT's larger model for Tiny Shakespeare.
gpt: {layers: 6, heads: 6, width: 384, context: 256, dropout: 0.2, steps: 5000}

hooks:
  - {type: sampler, batch_size: 64}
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
