port = get_option('port')
if port == 'auto'
  port = host_machine.system() == 'linux' ? 'linux' : 'posix'
endif

weir_sources = []
foreach line : import('fs').read('sources.txt').split('\n')
  words = line.split()
  if not line.startswith('#') and (words.length() == 1 or port in words)
    weir_sources += files(words[0])
  endif
endforeach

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
