# One program for each contender, since an allocator takes over its whole process. run.py builds
# and drives them. They are not tests: nothing here runs under `meson test`.

# weir's headers ask gcc to skip the PLT, so every other shared library gets the same.
# programs.py repeats these for the contenders that it builds itself.
bench_args = ['-fno-plt', '-falign-functions=64']
cc.has_header('valgrind/callgrind.h', required: true)
dl_dep = cc.find_library('dl', required: false)
dpdk_dep = dependency('libdpdk', include_type: 'system')
mimalloc_dep = cc.find_library('mimalloc', has_headers: 'mimalloc.h')

harness_dep = declare_dependency(
  link_with: static_library('harness', 'harness.c', 'team.c', c_args: bench_args),
  compile_args: bench_args,
  dependencies: [threads_dep, dl_dep],
)

# name: header in contenders/, its macros, its libraries
contenders = {
  'weir': ['weir', '-DEIGHT_POOLS', weir_dep],
  'cache': ['weir', '-DEXPLICIT', weir_dep],
  'dpdk': ['dpdk', [], dpdk_dep],
  'dpdk-cache': ['dpdk', '-DEXPLICIT', dpdk_dep],
  'mimalloc': ['malloc', '-DMIMALLOC', mimalloc_dep],
  'gperftools': ['malloc', '-DGPERFTOOLS', dependency('libtcmalloc_minimal')],
  'jemalloc': ['malloc', '-DJEMALLOC', dependency('jemalloc')],
  'glibc': ['malloc', [], []],
  'ck': ['ck', [], dependency('ck')],
  'mutex': ['mutex', [], []],
  'array': ['array', [], []],
}
foreach name, contender : contenders
  executable('bench-' + name, 'throughput.c', 'latency.c',
    c_args: ['-DCONTENDER="contenders/@0@.h"'.format(contender[0]), contender[1]],
    dependencies: [harness_dep, contender[2]],
    override_options: 'c_std=gnu11', # for DPDK's headers
  )
endforeach

# weir's program once more, as a module that a host loads with dlopen().
shared_library('bench-module', 'throughput.c', 'latency.c',
  name_prefix: '',
  c_args: '-DCONTENDER="contenders/weir.h"',
  dependencies: [harness_dep, weir_dep],
)
executable('bench-host', 'host.c', dependencies: dl_dep)

# The same workloads on mixed sizes.
foreach name : ['weir', 'mimalloc', 'gperftools', 'jemalloc']
  executable('bench-sizes-' + name, 'throughput.c', 'latency.c',
    c_args: ['-DCONTENDER="contenders/sizes.h"', name == 'weir' ? '-DHEAP' : contenders[name][1]],
    dependencies: [harness_dep, contenders[name][2]],
  )
endforeach
executable('bench-lua', 'lua.c',
  dependencies: [harness_dep, weir_dep, dependency('lua5.4', 'lua-5.4', include_type: 'system')])

# Real libraries. The peers differ only in the malloc() that they are linked with.
executable('bench-libraries-weir', 'libraries/main.c', job_sources, c_args: '-DON_WEIR',
  dependencies: [harness_dep, weir_dep, job_deps])
jobs_on_malloc = static_library('jobs', 'libraries/main.c', job_sources,
  c_args: bench_args, dependencies: job_deps)
foreach name : ['glibc', 'mimalloc', 'jemalloc']
  executable('bench-libraries-' + name, objects: jobs_on_malloc.extract_all_objects(recursive: false),
    dependencies: [harness_dep, contenders[name][2], job_deps])
endforeach

executable('bench-accounts', 'accounts.c', dependencies: [harness_dep, weir_dep])

# Programs that hold weir and its alternative, once on each allocator.
foreach name, allocator : {'glibc': [], 'mimalloc': mimalloc_dep}
  executable('bench-features-' + name, 'features.c',
    dependencies: [harness_dep, allocator, weir_dep, dependency('zlib')],
  )
  foreach program : ['buffers', 'parsing']
    executable('bench-@0@-@1@'.format(program, name), program + '.c',
      dependencies: [harness_dep, allocator, weir_dep, dependency('libevent_core')],
    )
  endforeach
endforeach

executable('bench-costly', 'costly.c', dependencies: [harness_dep, weir_dep])
add_languages('cpp', native: false)
executable('bench-cpp', 'cpp/main.c', 'cpp/laps.cpp',
  dependencies: [harness_dep, mimalloc_dep, weir_dep],
  override_options: 'cpp_std=c++20',
)
foreach name, on : {'weir': [[], weir_dep], 'mimalloc': ['-DON_MIMALLOC', mimalloc_dep]}
  engine = '../examples/frame/frame.cpp'
  game = '../examples/frame/game.cpp'
  options = {'dependencies': [dependency('tbb'), dl_dep, on[1]], 'override_options': 'cpp_std=c++20'}
  executable('bench-frame-' + name, engine, game, cpp_args: [bench_args, on[0]], kwargs: options)
  plugin = shared_module('game-' + name, game, cpp_args: [bench_args, on[0]], kwargs: options)
  executable('bench-frame-plugin-' + name, engine, link_depends: plugin, kwargs: options,
    cpp_args: [bench_args, on[0], '-DGAME_PLUGIN="@0@"'.format(plugin.full_path())])
endforeach
foreach name, allocator : {'glibc': [], 'mimalloc': mimalloc_dep}
  executable('bench-arenas-' + name, 'arena/main.c', 'arena/laps.cpp',
    dependencies: [harness_dep, allocator, weir_dep, dependency('apr-1', include_type: 'system')],
  )
endforeach
executable('bench-entities-weir', 'cpp/entities.cpp', cpp_args: bench_args, dependencies: weir_dep)
# ./dev puts EnTT there if it can, and run.py asks for this only then.
executable('bench-entities-entt', 'cpp/entities.cpp', build_by_default: false,
  cpp_args: [bench_args, '-DON_ENTT', '-DNDEBUG',
    '-isystem' + meson.project_source_root() / 'build/peers/include'])
executable('bench-walks', 'walks.c', dependencies: [harness_dep, weir_dep])
executable('bench-footprint', 'footprint.c', dependencies: [harness_dep, weir_dep])
executable('bench-cliffs', 'cliffs.c', dependencies: [harness_dep, weir_dep])
