# The package for find_package(weir). Meson's cmake module is not used, since it needs CMake.
foreach name : ['weirConfig.cmake', 'weirConfigVersion.cmake']
  configure_file(input: name + '.in', output: name, format: 'cmake@',
    configuration: {
      'VERSION': meson.project_version(),
      'SOVERSION': soversion,
      'LIBDIR': get_option('prefix') / get_option('libdir'),
      'BINDIR': get_option('prefix') / get_option('bindir'),
      'INCLUDEDIR': get_option('prefix') / get_option('includedir'),
      'POINTER_SIZE': cc.sizeof('void *'),
    },
    install_dir: get_option('libdir') / 'cmake' / 'weir',
    install_tag: 'devel',
  )
endforeach
