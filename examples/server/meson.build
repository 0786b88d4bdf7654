# The part above the back ends, which a test drives directly.
openssl_dep = dependency('openssl', version: '>=1.1.1')
server_libraries = [
  weir_dep, openssl_dep, cc.find_library('http_parser', has_headers: 'http_parser.h'),
]
server_core = declare_dependency(
  link_with: static_library('server-core', 'accounts.c', 'connection.c', 'http.c', 'tls.c',
    dependencies: server_libraries),
  dependencies: server_libraries,
)

server_backends = ['epoll']
server_uring = []
if weir_uring_dep.found()
  server_backends += 'io_uring'
  server_uring = declare_dependency(
    sources: files('uring.c'), compile_args: '-DHAVE_URING', dependencies: weir_uring_dep)
endif

weir_server = executable('weir-server', 'epoll.c', 'main.c', 'options.c', 'worker.c',
  dependencies: [server_core, server_uring, threads_dep])
