# The jobs, for the benchmark and for the tests.
job_sources = files('curl.c', 'jansson.c', 'jobs.c', 'lua.c', 'sqlite.c', 'xml.c', 'zlib.c', 'zstd.c')
job_include = include_directories('.')
job_deps = [dependency('lua5.4', 'lua-5.4', include_type: 'system')]
foreach name : ['sqlite3', 'libzstd', 'libxml-2.0', 'libcurl', 'jansson', 'zlib']
  job_deps += dependency(name, include_type: 'system')
endforeach
