#!/bin/bash
# Runs the Lua example, whose path is the argument.
set -euo pipefail

# Not a process substitution, which would hide the exit status, and a sanitizer's verdict with it.
output=$("$1")
diff -u - <(echo "$output") <<'END'
result: 10000
error: not enough memory
result: 1000000
allocations left: 0
END

# The limit is 4 MiB. A script may catch the error itself, and then has all of that again.
output=$("$1" 'return #("x"):rep(5 << 20)' \
    'local ok, why = pcall(function() local t while true do t = {t} end end)
     return why .. ", then " .. #("x"):rep(1500000)' 'error({})')
diff -u - <(echo "$output") <<'END'
error: not enough memory
result: not enough memory, then 1500000
error: (not a string)
allocations left: 0
END
