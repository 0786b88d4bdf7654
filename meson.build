project('weir', 'c',
  version: run_command(find_program('python3'), '-c',
    'import sys; print(open(sys.argv[1]).read().split("WEIR_VERSION ")[1].split(chr(34))[1])',
    files('include/weir/weir.h'), check: true).stdout().strip(),
  license: 'MIT',
  meson_version: '>=1.0.0',
  default_options: [
    'c_std=c11',
    'cpp_std=c++17',
    'buildtype=debugoptimized',
    'default_library=both',
    'warning_level=2',
  ],
)

cc = meson.get_compiler('c')
system = host_machine.system()
# On Windows this would be a layer of POSIX threads, which the library does without.
threads_dep = system == 'windows' ? declare_dependency() : dependency('threads')
sanitizer = get_option('b_sanitize')
add_project_arguments('-D_GNU_SOURCE', language: 'c')
if cc.get_id() == 'msvc'
  add_project_arguments('/experimental:c11atomics', language: 'c')
endif

subdir('include')
subdir('src')
if not meson.is_subproject()
  subdir('docs/man')
  subdir('tools/cmake')
  subdir('tools/gdb')
endif

if not meson.is_subproject() and (get_option('bench') or (get_option('tests') and system == 'linux'))
  subdir('bench/libraries')
endif
foreach part : ['stress', 'examples', 'tests', 'bench']
  if get_option(part) and not meson.is_subproject()
    # Most tests need Linux and Criterion.
    subdir(part == 'tests' and system != 'linux' ? 'tests/ports' : part)
  endif
endforeach
