# GraphSAGE on Cora. docs/graphs.md says where to get it:
#   stepwell train configs/graphsage.yaml --set data.graph=FOLDER
device: auto
seed: 1
prefetch: true

hooks:
  - {type: sampler, mode: shuffled}
  - {type: gather}
  - {type: neighbours, fanout: [10, 10]}
  - {type: gather, name: features, from: node, to: tree, indices: tree.nodes, padded: true}
  - {type: check_numerics}
  - {type: adam, lr: 0.01, weight_decay: 5e-4}

data: {graph: ../data/cora}
model: {type: graphsage, hidden: [64], dropout: 0.5}
train: {steps: 200, batch_size: 140}
