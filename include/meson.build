weir_include = include_directories('.')

weir_headers = files(
  'weir/account.h',
  'weir/arena.h',
  'weir/buf.h',
  'weir/builtins.h',
  'weir/cache.h',
  'weir/group.h',
  'weir/heap.h',
  'weir/heap_inline.h',
  'weir/inline.h',
  'weir/io.h',
  'weir/live_inline.h',
  'weir/monitor.h',
  'weir/thread_inline.h',
  'weir/typed.h',
  'weir/weir.h',
  'weir/weir.hpp',
)

if not meson.is_subproject()
  install_headers(weir_headers, subdir: 'weir')
  install_subdir('weir/cpp', install_dir: get_option('includedir') / 'weir', install_tag: 'devel')
endif
