/* How a critical section of a budget ends, and what must wait until its lock is free: the system
 * calls that give memory back, free(), callbacks, and the user's handler for misuse.
 *
 * Every section ends in budget_leave(), even one that only read. So no path can forget to wake a
 * waiter, or to keep the memory near the limit. A thread that goes to sleep leaves through
 * weir__queue_block(), which serves in the same way. */
#include "../base/tuning.h"
#include "../os/memory.h"
#include "../runtime/misuse.h"
#include "wait.h"

void weir__budget_pause(struct budget *budget) {
    weir__let_others_in(&budget->monitor, weir__wait_serve);
}

void weir__budget_step_out(struct budget *budget) {
    weir__unlock_and_serve(&budget->monitor, weir__wait_serve);
}

/* Blocks go in steps under the lock, and their pages go without it. The loop stops at as many as
 * there were at first, or it could go on for ever beside a busy thread. */
void weir__class_give_back(struct size_class *cls) {
    struct budget *budget = cls->budget;
    for (size_t most = cls->spare.count, done = 0; done < most && cls->spare.count;) {
        weir__class_destruct_spare(cls);
        if (++done % WEIR_BUDGET_STEP == 0)
            weir__budget_pause(budget);
    }
    weir__budget_step_out(budget);
    weir_trim(class_pool(cls), SIZE_MAX); /* keeps every object, and only gives pages back */
    if (budget->hooks->give_back)
        budget->hooks->give_back(cls);
    budget_step_in(budget);
}

/* Under a lowered limit every release adds spare memory that is above it, and the slack may be
 * tiny. Waiting for this part of the surplus keeps the system calls few. */
enum { SURPLUS_DIVISOR = 32 };

static bool has_too_much_spare(const struct budget *budget) {
    size_t spare = budget->spare + budget->kept;
    return excess(spare, budget_room(budget)) > budget->slack &&
           spare >= budget_surplus(budget) / SURPLUS_DIVISOR;
}

void weir__budget_leave(struct budget *budget) {
    if (has_too_much_spare(budget)) {
        for_each_class (cls, budget)
            if (cls->spare.count)
                weir__class_give_back(cls);
        budget_give_back_kept(budget, excess(budget->kept, budget_room(budget)));
    }
    struct litter *litter = budget->litter;
    budget->litter = NULL;
    weir__unlock_and_serve(&budget->monitor, weir__wait_serve);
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
