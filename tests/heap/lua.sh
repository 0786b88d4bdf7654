#!/bin/bash
# Runs the Lua example, whose path is the argument.
set -euo pipefail

diff -u - <("$1") <<'END'
result: 10000
error: not enough memory
result: 1000000
allocations left: 0
END

# The limit is 4 MiB. A script may catch the error itself, and then has all of that again.
diff -u - <("$1" 'return #("x"):rep(5 << 20)' \
    'local ok, why = pcall(function() local t while true do t = {t} end end)
     return why .. ", then " .. #("x"):rep(1500000)' 'error({})') <<'END'
error: not enough memory
result: not enough memory, then 1500000
error: (not a string)
allocations left: 0
END
