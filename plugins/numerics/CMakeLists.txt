stepwell_add_plugin(numerics SOURCES plugin.cpp guard.cpp guard.cu scan.cpp scan.cu)
