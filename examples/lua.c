/* Runs Lua scripts in a heap with a limit. A script that passes the limit gets Lua's memory error,
 * and the host goes on to the next.
 *
 *   lua [SCRIPT]...   each argument is Lua source; with none, it runs three of its own */
#include <lauxlib.h>
#include <lualib.h>
#include <stdio.h>
#include <weir/heap.h>

enum { LIMIT = 4 << 20 };

/* Lua knows each block's size. It takes a failure to mean that the old block is as it was. */
static void *allocate(void *heap, void *block, size_t old_size, size_t size) {
    if (size)
        return weir_realloc(heap, block, size);
    weir_free_sized(heap, block, old_size);
    return NULL;
}

/* All that allocates runs in here, where Lua can catch its memory error. */
static int open_and_run(lua_State *lua) {
    const char *script = lua_touserdata(lua, 1);
    luaL_openlibs(lua);
    if (luaL_loadstring(lua, script))
        return lua_error(lua);
    lua_call(lua, 0, 1);
    luaL_tolstring(lua, -1, NULL);
    return 1;
}

static void run(weir_heap *heap, const char *script) {
    lua_State *lua = lua_newstate(allocate, heap);
    if (!lua) {
        puts("error: no room for an interpreter");
        return;
    }
    lua_pushcfunction(lua, open_and_run);
    lua_pushlightuserdata(lua, (void *)script);
    int status = lua_pcall(lua, 1, 1, 0);
    printf("%s: %s\n", status == LUA_OK ? "result" : "error",
           lua_type(lua, -1) == LUA_TSTRING ? lua_tostring(lua, -1) : "(not a string)");
    lua_close(lua);
}

int main(int argc, char **argv) {
    static const char *const own[] = {
        "local t = {} for i = 1, 10000 do t[i] = {i} end return #t",
        "local t while true do t = {t} end",
        "return #('x'):rep(1000000)",
    };
    weir_heap *heap = weir_heap_create(&(weir_heap_config){.name = "lua", .budget = LIMIT});
    if (!heap) {
        perror("weir_heap_create");
        return 1;
    }
    for (int i = 1; i < argc; i++)
        run(heap, argv[i]);
    for (size_t i = 0; argc == 1 && i < sizeof own / sizeof *own; i++)
        run(heap, own[i]);
    printf("allocations left: %zu\n", weir_heap_destroy(heap));
    return 0;
}
