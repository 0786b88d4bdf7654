/* What plugin.c exports, as `plugin`. */
#ifndef TESTS_WINDOWS_PLUGIN_H
#define TESTS_WINDOWS_PLUGIN_H

struct plugin {
    void (*open)(void);
    void *(*use)(void); /* returns the object that the calling thread was given */
    void (*close)(void);
    int (*start_maintenance)(void);
    int (*stop_maintenance)(void);
    const char *(*in_library)(void); /* returns an address in the module that holds weir */
};

#endif
