pg_config = find_program('pg_config', required: false)
if not get_option('examples') or not pg_config.found()
  subdir_done()
endif

test('connection pool',
  executable('test-postgres', 'census.c', 'pool.c', 'server.c',
    c_args: '-g', # for addr2line
    link_args: '-Wl,--wrap=PQconnectStart,--wrap=PQconnectStartParams,--wrap=PQconnectPoll,--wrap=PQfinish',
    include_directories: support_include,
    dependencies: [pgpool, threads_dep],
  ),
  args: [run_command(pg_config, '--bindir', check: true).stdout().strip(), pg_threads, pg_loop],
  env: test_env, protocol: 'tap', suite: 'postgres', timeout: 300, priority: 2,
)
