# shellcheck shell=bash disable=SC2154 # run sets the variables
# gdb finds the installed printer by itself, given the prefix as docs/monitoring.md says.

check_gdb() {
    pkg --cflags --libs weir
    cc -g -D_GNU_SOURCE -pthread -I"$repository/tests/support" \
        "$repository/tests/monitor/debuggee.c" "${flags[@]}" -o debuggee
    installed "$repository/tests/monitor/check-gdb" ./debuggee \
        -iex "add-auto-load-scripts-directory $prefix/share/gdb/auto-load" \
        -iex "add-auto-load-safe-path $prefix/share/gdb/auto-load"
}
