/* The heap, and a Relacy race detector for each word of memory that a schedule touches.
 *
 * No address is used twice in a schedule, so a use after free is always seen. */
#include "relacy.hpp"

#include <sys/mman.h>

namespace {

constexpr size_t word_size = 4;
constexpr size_t access_limit = 10000000;
constexpr size_t heap_size = size_t{1} << 40;

/* Every plain access calls one, and because it is final, that call can be inlined. */
struct detector final : rl::var_data_impl<MODEL_THREADS> {};

struct word {
    uintptr_t address;
    detector whole;
    detector *bytes; /* replace `whole` after an access to part of the word */
    shadow *shadows[word_size];
    const void *last_code[2]; /* to read it, and to write it */
    bool freed, read_only;
    word *same_bucket;
};

/* A part of the heap. If it is usable, its words start from `creation` when first touched. */
struct range {
    uintptr_t start, size;
    detector creation;
    range *older;
};

char *heap;
alignas(16) char scratch[16 << 20];

struct {
    size_t heap_used, scratch_used, accesses;
    word *buckets[8192];
    range *reserved, *usable;
} now;

bool within(uintptr_t address, uintptr_t start, size_t size) {
    return address - start < size;
}

range &add_range(range *&list, void *start, size_t size) {
    list = make<range>(range{reinterpret_cast<uintptr_t>(start), size, {}, list});
    return *list;
}

word *&bucket_of(uintptr_t address) {
    return now.buckets[address / word_size % std::size(now.buckets)];
}

word *known_word(uintptr_t address) {
    word *known = bucket_of(address);
    while (known && !within(address, known->address, word_size))
        known = known->same_bucket;
    return known;
}

word &word_at(uintptr_t address) {
    if (word *known = known_word(address))
        return *known;
    word *made = make<word>();
    made->address = address - address % word_size;
    made->same_bucket = std::exchange(bucket_of(address), made);
    if (within(address, reinterpret_cast<uintptr_t>(heap), heap_size)) {
        range *home = now.usable;
        while (home && !within(address, home->start, home->size))
            home = home->older;
        made->freed = !home;
        if (home)
            made->whole = home->creation;
    }
    return *made;
}

/* Checks bytes `from` to `to` of a word against every earlier plain access. */
void check_race(word &word, size_t from, size_t to, bool write, const char *site,
                const void *code) {
    if (word.freed)
        schedule_fail_at("access to memory that is not allocated", site, code, word.last_code[1]);
    if (!word.bytes && to - from < word_size) {
        word.bytes = static_cast<detector *>(memory_scratch(word_size * sizeof(detector)));
        std::uninitialized_fill_n(word.bytes, word_size, word.whole);
    }
    detector *first = word.bytes ? word.bytes + from : &word.whole;
    for (detector *part = first; part < first + (word.bytes ? to - from : 1); part++)
        if (!(write ? part->store(running()) : part->load(running())))
            schedule_fail_at("data race", site, code, word.last_code[!part->load(running())]);
}

void touch(word &word, size_t from, size_t to, bool write, const void *code) {
    if (write && word.read_only)
        schedule_fail_at("write to a decommitted page", nullptr, code, nullptr);
    check_race(word, from, to, write, nullptr, code);
    word.last_code[write] = code;
    for (size_t i = from; i < to; i++) {
        if (word.shadows[i] && !word.shadows[i]->settled())
            schedule_fail_at("data race with an atomic store", nullptr, code, nullptr);
        if (write)
            word.shadows[i] = nullptr;
    }
}

} // namespace

void memory_reset() {
    now = {};
    if (heap)
        return;
    /* A weir_heap goes by its blocks' addresses, so a schedule repeats only if those do. Here they
     * are also in the zone of its first class, whose frees are then hits. */
    void *mapped = mmap(reinterpret_cast<void *>(16 * heap_size), heap_size, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapped == MAP_FAILED)
        model_fail("the system refused address space for the model's heap", nullptr);
    heap = static_cast<char *>(mapped);
}

void *memory_scratch(size_t size) {
    size_t start = std::exchange(now.scratch_used, now.scratch_used + (size + 15) / 16 * 16);
    if (now.scratch_used > sizeof scratch)
        model_fail("the check touches too much memory", nullptr);
    return scratch + start;
}

void *memory_reserve(size_t size, size_t alignment) {
    /* Always leaves a gap, which catches an overrun. */
    now.heap_used += alignment - reinterpret_cast<uintptr_t>(heap + now.heap_used) % alignment;
    size_t start = std::exchange(now.heap_used, now.heap_used + size);
    if (now.heap_used > heap_size)
        model_fail("the check reserves too much memory", nullptr);
    add_range(now.reserved, heap + start, size);
    return heap + start;
}

void memory_create(void *start, size_t size) {
    add_range(now.usable, start, size).creation.init(running());
    memset(start, 0, size);
}

bool memory_is_reserved(const void *start, size_t size) {
    auto first = reinterpret_cast<uintptr_t>(start);
    for (const range *part = now.reserved; part; part = part->older)
        if (within(first, part->start, part->size))
            return within(first + size - 1, part->start, part->size);
    return false;
}

bool memory_protect(void *start, size_t size, bool read_only) {
    auto first = reinterpret_cast<uintptr_t>(start);
    const range *part = now.usable;
    while (part && !within(first, part->start, part->size))
        part = part->older;
    for (uintptr_t at = first; part && at < first + size; at += word_size)
        word_at(at).read_only = read_only;
    return part != nullptr;
}

void memory_check_writable(const volatile void *at, const char *site) {
    if (word_at(reinterpret_cast<uintptr_t>(at)).read_only)
        schedule_fail_at("write to a decommitted page", site, nullptr, nullptr);
}

void memory_free(const void *start, const void *code) {
    range **link = &now.reserved;
    while (*link && (*link)->start != reinterpret_cast<uintptr_t>(start))
        link = &(*link)->older;
    if (!*link)
        schedule_fail_at("freeing memory that is not allocated", nullptr, code, nullptr);
    const range &freed = *std::exchange(*link, (*link)->older);
    for (uintptr_t at = freed.start; at < freed.start + freed.size; at += word_size) {
        if (word *word = known_word(at)) {
            word->read_only = false;
            touch(*word, 0, word_size, true, code);
            word->freed = true;
        }
    }
    for (range *part = now.usable; part; part = part->older)
        if (within(part->start, freed.start, freed.size))
            part->size = 0;
}

void memory_split(const void *at) {
    auto address = reinterpret_cast<uintptr_t>(at);
    for (range *list : {now.reserved, now.usable}) {
        for (range *part = list; part; part = part->older) {
            if (address > part->start && within(address, part->start, part->size)) {
                size_t front = address - part->start;
                part->older =
                    make<range>(range{address, part->size - front, part->creation, part->older});
                part->size = front;
            }
        }
    }
}

bool memory_all_freed() {
    return !now.reserved;
}

bool memory_is_atomic(const void *at) {
    return word_at(reinterpret_cast<uintptr_t>(at)).shadows[0];
}

/* About half of a search is spent here. */
[[gnu::flatten]] void memory_access(const void *start, size_t size, bool write, const void *code) {
    if (!rl::is_ctx())
        return; /* a constructor, while the program loads */
    if (++now.accesses > access_limit)
        schedule_fail_at("a loop with no atomic step in it never ends", nullptr, code, nullptr);
    auto at = reinterpret_cast<uintptr_t>(start);
    /* Nothing races with `before` and `after`, so they need not add to the words. */
    bool alone = model_thread() == MODEL_THREADS;
    for (uintptr_t end = at + size; at < end;) {
        size_t from = at % word_size, to = std::min(word_size, from + (end - at));
        if (word *word = alone ? known_word(at) : &word_at(at))
            touch(*word, from, to, write, code);
        at += to - from;
    }
}

shadow *&memory_shadow(const volatile void *at, const char *site) {
    auto address = reinterpret_cast<uintptr_t>(at);
    word &word = word_at(address);
    size_t offset = address - word.address;
    /* As a read, it races with the write that initialises or frees it, and not with its like. */
    check_race(word, offset, word.bytes ? offset + 1 : word_size, false, site, nullptr);
    return word.shadows[offset];
}
