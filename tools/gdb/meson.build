# gdb looks for LIBRARY-gdb.py under its auto-load directory, by the library's real path.
if installed in ['shared', 'both'] and host_machine.system() not in ['windows', 'darwin']
  libdir = get_option('prefix') / get_option('libdir')
  install_data('weir-gdb.py',
    rename: 'libweir.so.@0@-gdb.py'.format(meson.project_version()),
    install_dir: get_option('datadir') / 'gdb/auto-load' + libdir,
    install_mode: 'rw-r--r--',
    install_tag: 'devel',
  )
endif
# For a program that links the static library, to `source`.
install_data('weir-gdb.py', install_dir: get_option('datadir') / 'weir', install_mode: 'rw-r--r--',
  install_tag: 'devel')
