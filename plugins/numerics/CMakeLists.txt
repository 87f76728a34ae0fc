stepwell_add_plugin(numerics SOURCES
  plugin.cpp guard.cpp guard.cu check.cpp precision_log.cpp scan.cpp scan.cu statistics.cpp
  pack.cpp pack.cu reduce.cpp reduce_cpu.cpp reduce.cu)
