/* The releases that need the budget's lock: those of a class that is kept drained, of a large
 * block, and of an account that somebody waits on. Each only changes the counts, and leaves the
 * waiters to budget_leave(). */
#include "resident.h"
#include "wait.h"

/* free() may not be called under the lock. */
static void discard_later(struct budget *budget, void *memory, size_t bytes) {
    struct litter litter = {budget->litter, bytes};
    budget->litter = memcpy(memory, &litter, sizeof litter);
}

/* Closed accounts go with their last byte, and then their parents likewise. */
static void reap(weir_account *account) {
    for (weir_account *parent; account && !account->open && !account->children; account = parent) {
        struct budget *budget = account->budget;
        parent = account->parent;
        family_lock(account);
        bool empty = !account->used && !account->unbudgeted;
        if (empty && !parent)
            weir__share_settle(account);
        family_unlock(account);
        if (!empty)
            return;
        if (parent)
            parent->children--;
        budget->account_count--;
        if (account->name) {
            budget->named_accounts--;
            discard_later(budget, account->name, account_name_bytes(account->name));
        }
        if (account->line) {
            INVARIANT(!account->line->waiters && account->line->place.need == UNSERVABLE);
            weir__line_set_due(account->line, false);
            budget->account_lines--;
            discard_later(budget, account->line, sizeof *account->line);
        }
        weir_release(budget->accounts, account);
    }
}

void weir__account_credited(weir_account *account) {
    weir__line_follow(account->budget, account);
    weir__wait_expire(account->budget);
    reap(account);
}

/* The block becomes room, since the family's guarantee or a waiter may need just that. */
void weir__account_release(weir_account *account, struct size_class *cls, void *block) {
    struct budget *budget = account->budget;
    budget_enter(budget);
    weir__class_unbuild(cls, block);
    family_lock(account);
    share_subtract(account, cls->cost, cls->cost);
    weir__share_balance(account->root);
    family_unlock(account);
    weir__account_credited(account);
    budget_leave(budget);
}

static void end_release(struct size_class *cls) {
    weir__class_note_release(cls);
    weir__wait_expire(cls->budget);
    budget_leave(cls->budget);
}

void weir__class_tell_release(struct size_class *cls) {
    budget_enter(cls->budget);
    end_release(cls);
}

/* While the budget is short the block is to become room, so it need not pass through its pool. */
static void finish_push_with_lock(struct size_class *cls) {
    void *block;
    budget_enter(cls->budget);
    if (!budget_is_short(cls->budget))
        weir__pool_finish_push(class_pool(cls), NULL, PUSH_REFUSED, &(bool){false});
    else if ((block = weir__pool_take_back(class_pool(cls))))
        weir__class_unbuild(cls, block);
    end_release(cls);
}

static NOINLINE bool drop_stray(struct size_class *cls, void *block) {
    budget_enter(cls->budget);
    bool dropped = weir__class_drop_stray(cls, block);
    budget_leave(cls->budget);
    return dropped;
}

int weir__class_finish_release(struct size_class *cls, void *block, enum push push) {
    if (push == PUSH_NOT_TRIED && pool_should_drop(class_pool(cls), block) &&
        drop_stray(cls, block))
        return 0;
    if (push == PUSH_REFUSED && pool_is_kept_drained(class_pool(cls))) {
        finish_push_with_lock(cls);
        return 0;
    }
    bool kept_drained;
    int error = weir__pool_finish_push(class_pool(cls), block, push, &kept_drained);
    if (!error && kept_drained)
        weir__class_tell_release(cls);
    return error;
}

void weir__budget_uncharge_large(struct budget *budget, size_t bytes) {
    weir__ledger_forget_large(budget, bytes);
    weir__wait_expire(budget);
}
