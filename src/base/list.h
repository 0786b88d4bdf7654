/* A doubly linked list whose items hold their own links. A list has `first` and `last`, and an item
 * has a `next` and a `previous` for each list that it can be in. All NULL is empty.
 *
 * These are macros so that every pointer keeps its type. They evaluate their arguments again. */
#ifndef WEIR_LIST_H
#define WEIR_LIST_H

/* Puts an item behind `ahead`, or first if that is NULL. */
#define list_insert(list, item, ahead, next, previous)                                             \
    do {                                                                                           \
        (item)->previous = (ahead);                                                                \
        (item)->next = (item)->previous ? (item)->previous->next : (list)->first;                  \
        *((item)->next ? &(item)->next->previous : &(list)->last) = (item);                        \
        *((item)->previous ? &(item)->previous->next : &(list)->first) = (item);                   \
    } while (0)

/* The item keeps its own links. */
#define list_remove(list, item, next, previous)                                                    \
    do {                                                                                           \
        *((item)->previous ? &(item)->previous->next : &(list)->first) = (item)->next;             \
        *((item)->next ? &(item)->next->previous : &(list)->last) = (item)->previous;              \
    } while (0)

#endif
