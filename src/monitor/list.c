/* Shows the registry's listed members to the user. */
#include "../os/annotate.h"
#include "../runtime/registry.h"
#include <errno.h>

struct user_visitor {
    int (*visit)(const weir_listing *, void *);
    void *context;
};

static int show_listing(struct member *member, void *context) {
    const struct user_visitor *user = context;
    weir_listing listing = member->listing; /* the visitor may destroy the member */
    weir__annotate_written(&listing, sizeof listing);
    weir__annotate_arguments();
    return user->visit(&listing, user->context);
}

int weir_each_pool(int (*visit)(const weir_listing *listing, void *context), void *context) {
    if (!visit)
        return EINVAL;
    return weir__registry_visit(LISTED, show_listing, &(struct user_visitor){visit, context});
}
