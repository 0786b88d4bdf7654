/* Lua builds trees, strings and arrays: tiny blocks that its collector frees in bulk, and arrays
 * that double. Everything goes through realloc. */
#include "jobs.h"

#include <lauxlib.h>
#include <lualib.h>

static const char script[] =
    "local function tree(depth)\n"
    "  return depth == 0 and {} or {tree(depth - 1), tree(depth - 1)}\n"
    "end\n"
    "local function count(t) return t[1] and 1 + count(t[1]) + count(t[2]) or 1 end\n"
    "local kept, nodes, lines, index = tree(13), 0, {}, {}\n"
    "for i = 1, 20 do nodes = nodes + count(tree(10)) end\n"
    "for i = 1, 20000 do\n"
    "  lines[i] = ('x'):rep(i % 200) .. 100000 + i\n"
    "  index[lines[i]] = {line = i}\n"
    "end\n"
    "return nodes + count(kept) + #table.concat(lines) + index[lines[777]].line";

enum { RESULT = 20 * 2047 + 16383 + 100 * 19900 + 6 * 20000 + 777 };

static void *lua_allocate(void *context, void *block, size_t old_size, size_t size) {
    (void)context, (void)old_size;
    if (size)
        return job_realloc(block, size);
    job_free(block);
    return NULL;
}

static int run_script(lua_State *lua) {
    luaL_openlibs(lua);
    if (luaL_loadstring(lua, script))
        return lua_error(lua);
    lua_call(lua, 0, 1);
    return 1;
}

static void start(void) {}

static bool run(void) {
    lua_State *lua = lua_newstate(lua_allocate, NULL);
    if (!lua)
        return false;
    lua_pushcfunction(lua, run_script);
    int error = lua_pcall(lua, 0, 1, 0);
    EXPECT(error ? error == LUA_ERRMEM : lua_tointeger(lua, -1) == RESULT);
    lua_close(lua);
    return !error;
}

const struct job lua_job = {"lua", start, run, NULL};
