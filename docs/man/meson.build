# tools/manpages makes these three directories: try `man -M BUILD/docs/man weir`.
custom_target('man',
  input: [weir_headers, weir_uring_dep.found() ? files('../../include/weir/uring.h') : [],
    'weir.7.in', 'weir-stress.1.in'],
  output: ['man1', 'man3', 'man7'],
  command: [find_program('python3'), files('../../tools/manpages'), meson.project_version(),
    '@OUTDIR@', '@INPUT@'],
  install: true,
  install_dir: [get_option('stress') ? get_option('mandir') : false, get_option('mandir'),
    get_option('mandir')],
  install_tag: ['man', 'man', 'man'],
)
