port = get_option('port')
if port == 'auto'
  port = host_machine.system() == 'linux' ? 'linux' : 'posix'
endif

# Each folder is a layer, lowest first: it includes only itself and those listed before it.
weir_sources = files(
  'os/common.c',
  'os/pages.c',
  'os' / port + '.c',
  'os/annotate.c',
  'os/memory.c',
  'os/table.c',
  'runtime/thread.c',
  'runtime/lock.c',
  'runtime/registry.c',
  'runtime/waiters.c',
  'store/config.c',
  'store/extent.c',
  'store/slots.c',
  'cache/depot.c',
  'cache/cache.c',
  'pool/acquire.c',
  'pool/caches.c',
  'pool/capacity.c',
  'pool/drain.c',
  'pool/fork.c',
  'pool/growth.c',
  'pool/inspect.c',
  'pool/ledger.c',
  'pool/lifecycle.c',
  'pool/live.c',
  'pool/misuse.c',
  'pool/object.c',
  'pool/release.c',
  'pool/serve.c',
  'pool/wait.c',
  'budget/classes.c',
  'budget/budget.c',
  'buf/bufpool.c',
  'buf/buffer.c',
  'buf/chain.c',
  'buf/descriptor.c',
  'buf/io.c',
)

# Descriptors are the fastest way to a thread-local variable that can never make dlopen() fail.
library_args = cc.get_supported_arguments('-mtls-dialect=gnu2')
if get_option('tests') and not get_option('bench')
  library_args += '-DWEIR_CHECK_INVARIANTS'
endif
library_options = {
  'c_args': library_args,
  'include_directories': weir_include,
  'dependencies': threads_dep,
  'gnu_symbol_visibility': 'hidden',
  'build_by_default': not meson.is_subproject(),
}
# A subproject is linked in, and installs nothing, unless its parent asks for the shared library.
installed = get_option('default_library')
if meson.is_subproject() and installed != 'shared'
  installed = 'none'
endif
link_statically = installed in ['static', 'none']

# With nodelete, a thread that exits after dlclose() still finds its exit hook.
weir_shared = shared_library('weir', weir_sources,
  link_args: [
    '-Wl,--version-script=' + meson.current_source_dir() / 'weir.map',
    '-Wl,-z,nodelete',
  ],
  link_depends: 'weir.map',
  version: meson.project_version(),
  install: installed in ['shared', 'both'],
  kwargs: library_options,
)
weir_static = static_library('weir', weir_sources,
  pic: true,
  install: installed in ['static', 'both'],
  kwargs: library_options,
)

weir_static_dep = declare_dependency(
  link_with: weir_static, include_directories: weir_include, dependencies: threads_dep)
weir_dep = link_statically ? weir_static_dep : declare_dependency(
  link_with: weir_shared, include_directories: weir_include, dependencies: threads_dep)
meson.override_dependency('weir', weir_dep)

if not meson.is_subproject()
  import('pkgconfig').generate(installed == 'static' ? weir_static : weir_shared,
    name: 'weir',
    description: 'Thread-safe pools for jobs, buffers and objects that are costly to build',
    libraries_private: threads_dep,
  )
endif

subdir('uring')
