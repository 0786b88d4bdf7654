# libweir-uring is a library of its own, so that libweir needs no liburing. Buffer rings came to
# liburing in 2.2.
liburing_dep = dependency('liburing', version: '>=2.2',
  required: get_option('uring').require(system == 'linux'))
if not liburing_dep.found()
  weir_uring_dep = liburing_dep
  subdir_done()
endif

uring_options = library_options + {'dependencies': liburing_dep}
uring_shared = shared_library('weir-uring', 'uring.c',
  link_with: weir_shared,
  version: meson.project_version(),
  soversion: soversion,
  install: installed in ['shared', 'both'],
  kwargs: uring_options,
)
uring_static = static_library('weir-uring', 'uring.c',
  link_with: weir_static,
  pic: true,
  install: installed in ['static', 'both'],
  kwargs: uring_options + static_options,
)

weir_uring_dep = declare_dependency(
  link_with: link_statically ? uring_static : uring_shared,
  dependencies: [weir_dep, liburing_dep],
)
meson.override_dependency('weir-uring', weir_uring_dep)

if not meson.is_subproject()
  install_headers('../../include/weir/uring.h', subdir: 'weir')
  # Every user calls both of these directly.
  import('pkgconfig').generate(installed == 'static' ? uring_static : uring_shared,
    name: 'weir-uring',
    description: 'io_uring provided-buffer rings, fed from a weir buffer pool',
    requires: ['weir', liburing_dep],
  )
endif
