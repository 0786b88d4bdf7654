/* A treap is a search tree by one key, and a heap by a random one, which keeps it shallow. Here the
 * random key is a hash of the ticket, so a run can be repeated. child[0] is the older side. */
#include "order.h"

static bool outranks(const struct place *a, const struct place *b) {
    return mix_bits(a->ticket) > mix_bits(b->ticket);
}

static struct place **link_to(struct place **root, const struct place *place) {
    struct place *parent = place->parent;
    return parent ? &parent->child[parent->child[1] == place] : root;
}

/* True if that changed it. */
static bool recount(struct place *place) {
    size_t before = place->least;
    place->least =
        min_size(place->need, min_size(order_least(place->child[0]), order_least(place->child[1])));
    return place->least != before;
}

/* Swaps an entry with its parent, and keeps the order. */
static void rotate_up(struct place **root, struct place *place) {
    struct place *parent = place->parent;
    bool side = parent->child[1] == place;
    *link_to(root, parent) = place;
    place->parent = parent->parent;
    parent->child[side] = place->child[!side];
    if (parent->child[side])
        parent->child[side]->parent = parent;
    place->child[!side] = parent;
    parent->parent = place;
    recount(parent);
    recount(place);
}

void weir__order_add(struct place **root, struct place *place) {
    struct place *parent = NULL, **link = root;
    for (; *link; link = &parent->child[place->ticket >= parent->ticket]) {
        parent = *link;
        parent->least = min_size(parent->least, place->need);
    }
    place->least = place->need;
    place->parent = parent;
    place->child[0] = place->child[1] = NULL;
    *link = place;
    while (place->parent && outranks(place, place->parent))
        rotate_up(root, place);
}

void weir__order_remove(struct place **root, struct place *place) {
    while (place->child[0] && place->child[1])
        rotate_up(root, place->child[outranks(place->child[1], place->child[0])]);
    struct place *heir = place->child[!place->child[0]], *above = place->parent;
    *link_to(root, place) = heir;
    if (heir)
        heir->parent = above;
    while (above && recount(above))
        above = above->parent;
}

struct place *weir__order_find(struct place *root, size_t room) {
    if (!root || root->least > room)
        return NULL;
    for (struct place *place = root;;) {
        if (order_least(place->child[0]) <= room)
            place = place->child[0];
        else if (place->need <= room)
            return place;
        else
            place = place->child[1];
    }
}
