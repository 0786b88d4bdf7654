project('app', 'c')

executable('app', 'main.c', dependencies: dependency('weir'), install: true)
