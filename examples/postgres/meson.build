# These need a server, so tests/postgres runs them.
libpq = dependency('libpq', include_type: 'system', required: false, disabler: true)
pgpool = declare_dependency(
  link_with: static_library('pgpool', 'pgpool.c', dependencies: [weir_dep, libpq]),
  include_directories: '.',
  dependencies: [weir_dep, libpq],
)
pg_threads = executable('pg-threads', 'threads.c', 'demo.c', dependencies: [pgpool, support])
pg_loop = executable('pg-loop', 'loop.c', 'demo.c', dependencies: [pgpool, support])
