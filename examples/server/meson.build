# Debian's node-llhttp has llhttp only as sources. Without its strict mode, versions before 9 do
# not check how a chunk ends.
llhttp_sources = '/usr/share/llhttp'
if not import('fs').is_dir(llhttp_sources)
  error('the example server needs llhttp in ' + llhttp_sources + ': install node-llhttp')
endif
llhttp_include = include_directories('/usr/share/include/llhttp', is_system: true)
llhttp_dep = declare_dependency(
  link_with: static_library('llhttp',
    llhttp_sources / 'api.c', llhttp_sources / 'http.c', llhttp_sources / 'llhttp.c',
    c_args: ['-DLLHTTP_STRICT_MODE=1', '-w'], include_directories: llhttp_include),
  include_directories: llhttp_include,
)

# The part above the back ends, which a test drives directly.
openssl_dep = dependency('openssl', version: '>=1.1.1')
server_libraries = [weir_dep, openssl_dep, llhttp_dep, threads_dep]
server_core = declare_dependency(
  link_with: static_library('server-core', 'accounts.c', 'chunk_line.c', 'connection.c',
    'reply.c', 'request.c', 'stream.c', 'tls.c', dependencies: server_libraries),
  dependencies: server_libraries,
)

server_backends = ['epoll']
server_uring = []
if weir_uring_dep.found()
  server_backends += 'io_uring'
  server_uring = declare_dependency(
    sources: files('uring.c'), compile_args: '-DHAVE_URING', dependencies: weir_uring_dep)
endif

weir_server = executable('weir-server', 'epoll.c', 'main.c', 'options.c', 'shed.c', 'worker.c',
  dependencies: [server_core, server_uring, threads_dep])
