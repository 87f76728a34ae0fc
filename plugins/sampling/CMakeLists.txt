stepwell_add_plugin(sampling SOURCES
  plugin.cpp sampler.cpp multinomial.cpp multinomial.cu uniform_indices.cpp uniform_indices.cu)
