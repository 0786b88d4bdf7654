if sanitizer != 'thread'
  test('typed', executable('typed', 'typed.c', dependencies: [weir_dep, criterion_dep]),
    args: criterion_args, protocol: 'tap', env: test_env, suite: 'typed')
endif

# Only compiles, so once is enough. Each compiler has its own idea of what is an error.
if sanitizer == 'none'
  foreach name, language : {'gcc': 'c', 'clang': 'c', 'g++': 'c++', 'clang++': 'c++'}
    compiler = find_program(name, required: false)
    if compiler.found()
      test('wrong types under ' + name, find_program('wrong-types.sh'),
        args: [meson.project_source_root() / 'include', language, compiler.full_path()],
        protocol: 'tap', suite: 'typed', timeout: 120)
    endif
  endforeach
endif
