pg_config = find_program('pg_config', required: false)
if not get_option('examples') or not pg_config.found()
  subdir_done()
endif

postgres_bin = run_command(pg_config, '--bindir', check: true).stdout().strip()
foreach name, arguments : {'pool': [pg_threads, pg_loop], 'group': []}
  test('connection ' + name,
    executable('test-postgres-' + name, 'census.c', name + '.c', 'server.c',
      c_args: '-g', # for addr2line
      link_args: [
        '-Wl,--wrap=PQconnectStart,--wrap=PQconnectStartParams',
        '-Wl,--wrap=PQconnectPoll,--wrap=PQfinish',
      ],
      include_directories: support_include,
      dependencies: [pgpool, threads_dep],
    ),
    args: [postgres_bin] + arguments,
    env: test_env, protocol: 'tap', suite: 'postgres', timeout: 300, priority: 2,
  )
endforeach
