stepwell_add_plugin(sampling SOURCES
  plugin.cpp sampler.cpp multinomial.cpp masses.cpp masses.cu race.cpp race.cu race_order.cu
  logits.cpp logits.cu sum_tree.cpp sum_tree.cu fills.cpp fills.cu neighbours.cpp
  neighbours_hook.cpp edge_masses.cpp edge_masses.cu)
