# The pattern for your own table. docs/data.md has the rest.
#   stepwell train configs/csv.yaml --set data.train.file=mine.csv --set data.train.label_column=NAME \
#     --set 'data.ignore_columns=[]' --output runs/mine
#   stepwell predict runs/mine new.csv
data:
  train: {file: shapes.csv, label_column: shape}   # Generated: two measures of noisy outlines.
  ignore_columns: [id]
  standardize: true
  holdout: 0.2

hooks:
  - {type: sampler}
  - {type: gather}
  - {type: check_numerics}
  - {type: clip_grad_norm, max_norm: 1.0}
  - {type: adamw, lr: 3e-3, schedule: {type: cosine}}

model: {type: mlp, hidden: [64, 64]}
train: {steps: 1000, batch_size: 64, eval_every: 250}
