#!/bin/bash
# Usage: frame.sh PROGRAM
# Checks that a run of examples/frame can be repeated, whether or not its game code is reloaded.
set -euo pipefail
shopt -s inherit_errexit

fail() {
    echo "$*" >&2
    exit 1
}

program=$1
play() { timeout 120 "$program" 4 --entities 5000 --jobs 50 --levels 2 "$@"; }
hashes() { play "$@" | grep ^level; }

first=$(hashes --seed 7 --threads 1 --reload 0)
[[ $(hashes --seed 7 --threads 1 --reload 0) == "$first" ]] || fail "two runs with one seed differ"
reloaded=$(play --seed 7 --threads 3 --reload 2)
[[ $reloaded == *" 9 loads "* ]] || fail "the game code was not reloaded: $reloaded"
[[ $reloaded == "$first"* ]] || fail "reloads or more threads change the hashes"
[[ $(hashes --seed 8 --threads 1) != "$first" ]] || fail "the hashes leave out the handles"

{ read -r _ _ _ state _ _ handles && read -r _ _ _ state_again _ _ handles_again; } <<<"$first"
[[ $state == "$state_again" ]] || fail "a level that is loaded again plays differently"
[[ $handles != "$handles_again" ]] || fail "a level that is loaded again has its old handles"

# Spawns and kills on every thread; and more jobs than their heap holds at once.
timeout 120 "$program" 3 --reload 3
timeout 120 "$program" 1 --entities 100 --jobs 50000 --threads 1
