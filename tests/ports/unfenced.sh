#!/bin/sh
# Usage: unfenced.sh COMMAND... Expects a weir-stress that was built with unfenced.c to say so.
output=$("$@" litmus --seconds 0.05)
status=$?
printf '%s\n' "$output"
case $status:$output in
1:*"the heavy fence missed a store"*) exit 0 ;;
77:*"two idle processors"*) exit 77 ;;
*) exit 1 ;;
esac
