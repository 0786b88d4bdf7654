/* How a critical section of a budget ends, and what must wait until its lock is free: the system
 * calls that give memory back, free(), callbacks, and the user's handler for misuse.
 *
 * Every section ends in budget_leave(), even one that only read. So no path can forget to wake a
 * waiter, or to keep the memory near the limit. A thread that goes to sleep leaves through
 * weir__queue_block(), which serves in the same way. */
#include "../os/memory.h"
#include "../runtime/misuse.h"
#include "resident.h"
#include "wait.h"

void weir__budget_leave(struct budget *budget) {
    weir__budget_tidy(budget);
    struct litter *litter = budget->litter;
    budget->litter = NULL;
    weir__unlock_and_serve(&budget->arbiter, weir__wait_serve);
    for (struct litter *next; litter; litter = next) {
        next = litter->next;
        weir__free(litter, litter->bytes);
    }
    weir__defer_callbacks(false);
    weir__run_due_callbacks();
}

void weir__budget_report(struct budget *budget, weir_misuse misuse, const char *what) {
    static char some_name[] = "a buffer pool";
    static struct budget unknown = {.name = some_name};
    budget = budget ? budget : &unknown;
    weir__report_misuse(
        (struct reporter){budget->name, budget->on_misuse, budget->context, &budget->misuses},
        misuse, what);
}
