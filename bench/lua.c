/* Lua fills a heap until it gets its memory error, drops everything, and fills it with other sizes.
 */
#include "harness.h"

#include <lauxlib.h>
#include <lualib.h>
#include <weir/heap.h>

static weir_heap *heap;
static size_t requested, at_refusal, before, most_resident, calls;

static void note_resident(void) {
    size_t resident = resident_bytes() - before;
    most_resident = resident > most_resident ? resident : most_resident;
}

static void *allocate(void *context, void *block, size_t old_size, size_t size) {
    (void)context;
    old_size = block ? old_size : 0;
    if (++calls % 8192 == 0)
        note_resident();
    if (!size) {
        weir_free_sized(heap, block, old_size);
        block = NULL;
    } else if (!(block = weir_realloc(heap, block, size))) {
        at_refusal = requested; /* the last time is after Lua has collected all that it can */
        return NULL;
    }
    requested += size - old_size;
    return block;
}

/* Each keeps a list, so that no one array's doubling ends it early. */
static const char tables[] = "local t; while true do t = {t, 1, 2} end";
static const char records[] = "local t; for i = 1, 1e9 do t = {next = t, id = i, x = 0.5} end";
static const char closures[] =
    "local f; while true do local g = f; f = function() return g end end";
static const char strings[] = "local t; for i = 1, 1e9 do t = {t, ('x'):rep(i % 3000) .. i} end";

static void fill(lua_State *lua, const char *script, const char *figure) {
    if (luaL_loadstring(lua, script) || lua_pcall(lua, 0, 0, 0) != LUA_ERRMEM)
        die("no memory error: %s", lua_tostring(lua, -1));
    note_resident();
    report(figure, (double)at_refusal / (double)options.budget);
    lua_settop(lua, 0);
    lua_gc(lua, LUA_GCCOLLECT);
}

static void fill_twice(const char *first, const char *second) {
    before = resident_bytes();
    heap = weir_heap_create(&(weir_heap_config){.budget = options.budget});
    lua_State *lua = heap && options.budget ? lua_newstate(allocate, NULL) : NULL;
    if (!lua)
        die("Lua needs a heap with a budget");
    luaL_openlibs(lua);
    uint64_t start = now_ns();
    fill(lua, first, "first");
    fill(lua, second, "second");
    report("ns", (double)(now_ns() - start));
    report("resident", (double)most_resident / (double)options.budget);
    lua_close(lua);
    if (weir_heap_destroy(heap))
        die("Lua left allocations behind");
}

static void tables_then_strings(void) {
    fill_twice(tables, strings);
}

static void strings_then_closures(void) {
    fill_twice(strings, closures);
}

static void closures_then_records(void) {
    fill_twice(closures, records);
}

int main(int argc, char **argv) {
    static const struct workload workloads[] = {
        {"tables-strings", tables_then_strings},
        {"strings-closures", strings_then_closures},
        {"closures-records", closures_then_records},
    };
    parse_arguments(argc, argv, workloads, COUNT(workloads))->run();
    return 0;
}
