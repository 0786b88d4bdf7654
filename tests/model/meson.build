# weir-model: the shipped sources under Relacy. `./dev verify` builds and runs it.
if sanitizer != 'none' or meson.is_cross_build() or cc.sizeof('void *') != 8
  subdir_done()
endif
if not add_languages('cpp', native: false, required: false)
  subdir_done()
endif
if not meson.get_compiler('cpp').has_header('relacy/relacy.hpp')
  subdir_done()
endif

# harness/os.c stands in for the rest.
modelled_sources = []
foreach source : weir_sources
  name = import('fs').stem(source)
  if not (name.startswith('fence_') or
          name in ['apart', 'common', 'linux', 'locate', 'memory', 'pages', 'plain', 'spawn'])
    modelled_sources += source
  endif
endforeach
private_headers = '-iquote' + meson.project_source_root() / 'src'

# Instrumented as for TSan, but linked to harness/hooks.c and not to its runtime.
modelled = shared_library('modelled', modelled_sources,
  'checks/accounts.c',
  'checks/bound.c',
  'checks/buffers.c',
  'checks/capacity.c',
  'checks/chains.c',
  'checks/common.c',
  'checks/exchange.c',
  'checks/fork.c',
  'checks/gate.c',
  'checks/groups.c',
  'checks/growth.c',
  'checks/handles.c',
  'checks/heap.c',
  'checks/large.c',
  'checks/lines.c',
  'checks/maintaining.c',
  'checks/monitor.c',
  'checks/orderings.c',
  'checks/steps.c',
  'checks/readers.c',
  'checks/trays.c',
  'checks/upkeep.c',
  'checks/visits.c',
  'checks/waiting.c',
  'checks/window.c',
  c_args: [
    private_headers,
    '-fsanitize=thread',
    '-U_FORTIFY_SOURCE',
    '-include', meson.current_source_dir() / 'harness/port.h',
    '-DWEIR_SYNC_PORT="port.h"',
  ],
  include_directories: [weir_include, 'harness'],
  link_args: ['-Wl,-Bsymbolic,-z,now,-z,norelro'],
  override_options: ['optimization=1', 'b_lundef=false', 'b_coverage=false'],
  build_by_default: false,
)

executable('weir-model',
  'harness/atomics.cpp',
  'harness/conduct.c',
  'harness/hooks.c',
  'harness/locks.cpp',
  'harness/main.c',
  'harness/memory.cpp',
  'harness/os.c',
  'harness/schedule.cpp',
  'harness/statics.c',
  c_args: private_headers,
  # Relacy switches threads with longjmp(), which a fortified libc refuses.
  cpp_args: '-U_FORTIFY_SOURCE',
  include_directories: weir_include,
  link_with: modelled,
  export_dynamic: true,
  # Each step of a schedule passes through several of these files.
  override_options: ['optimization=3', 'b_lto=true'],
  build_by_default: false,
)
