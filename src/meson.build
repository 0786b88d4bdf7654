port = get_option('port')
if port == 'auto'
  port = system in ['linux', 'windows', 'freebsd'] ? system : 'posix'
endif

weir_sources = []
fence_sources = [] # for weir-stress, which tries the heavy fence by itself
foreach line : import('fs').read('sources.txt').split('\n')
  words = line.split()
  if not line.startswith('#') and (words.length() == 1 or port in words)
    weir_sources += files(words[0])
    if words[0].contains('/fence') or words[0] == 'os/posix/common.c'
      fence_sources += files(words[0])
    endif
  endif
endforeach

is_elf = system not in ['windows', 'darwin']
system_deps = system == 'windows' ? [cc.find_library('ws2_32')] : [threads_dep]

# Descriptors are the fastest way to a thread-local variable that can never make dlopen() fail.
library_args = system == 'linux' ? cc.get_supported_arguments('-mtls-dialect=gnu2') : []
if get_option('tests') and not get_option('bench')
  library_args += '-DWEIR_CHECK_INVARIANTS'
endif
library_options = {
  'c_args': library_args,
  'include_directories': weir_include,
  'dependencies': system_deps,
  'gnu_symbol_visibility': 'hidden',
  'build_by_default': not meson.is_subproject(),
}
# A subproject is linked in, and installs nothing, unless its parent asks for the shared library.
installed = get_option('default_library')
if meson.is_subproject() and installed != 'shared'
  installed = 'none'
endif
link_statically = installed in ['static', 'none']

# Inline code knows the library's layout, which any minor version may change.
version_parts = meson.project_version().split('.')
soversion = version_parts[0] + '.' + version_parts[1]

# With nodelete, a thread that exits after dlclose() still finds its exit hook. What the compiler
# links in from its own archives, such as gcov's, is not exported.
weir_shared = shared_library('weir', weir_sources,
  link_args: is_elf ? ['-Wl,-z,nodelete', '-Wl,--exclude-libs=ALL'] : [],
  version: meson.project_version(),
  soversion: soversion,
  install: installed in ['shared', 'both'],
  kwargs: library_options + {
    'c_args': library_args + (system == 'windows' ? ['-DWEIR_BUILDING_DLL'] : []),
  },
)
# The static library exports nothing. In a build for tests it shares the other's objects even so,
# which saves compiling them.
static_options = {
  'c_args': library_args + ['-DWEIR_BUILDING_STATIC'],
  'build_by_default': installed in ['static', 'both'],
}
compiled_once = system != 'windows' and installed in ['shared', 'both'] and get_option('tests')
weir_static = static_library('weir', compiled_once ? [] : weir_sources,
  objects: compiled_once ? weir_shared.extract_all_objects(recursive: false) : [],
  pic: true,
  install: installed in ['static', 'both'],
  kwargs: library_options + static_options,
)

weir_static_dep = declare_dependency(
  link_with: weir_static, include_directories: weir_include, dependencies: system_deps)
weir_dep = link_statically ? weir_static_dep : declare_dependency(
  link_with: weir_shared, include_directories: weir_include, dependencies: system_deps)
meson.override_dependency('weir', weir_dep)

if not meson.is_subproject()
  import('pkgconfig').generate(installed == 'static' ? weir_static : weir_shared,
    name: 'weir',
    description: 'Thread-safe pools for jobs, buffers and objects that are costly to build',
    libraries_private: system_deps,
  )
endif

subdir('uring')
