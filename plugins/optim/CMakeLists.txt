stepwell_add_plugin(optim
  SOURCES plugin.cpp ema.cpp ema.cu
  FORMULAS adam.cpp sgd.cpp adagrad.cpp rmsprop.cpp lion.cpp lamb.cpp)
