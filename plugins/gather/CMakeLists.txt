stepwell_add_plugin(gather SOURCES
  plugin.cpp gather_hook.cpp gather_rows.cpp gather_rows.cu sort_requests.cu copy.cpp copy.cu)
