/* An owner for a queue of bytes. */
#ifndef WEIR_CPP_CHAIN_HPP
#define WEIR_CPP_CHAIN_HPP

#include <weir/cpp/account.hpp>

namespace weir {

/**
 * Owns a weir_chain. Pass get() to <weir/io.h>, and to weir_chain_printf().
 *
 * A spent budget and an unfinished line are everyday answers here, so nothing throws. An int is 0
 * or an error number, as from the C function of the same name, and after an error nothing has
 * changed.
 */
class chain {
public:
    static constexpr std::size_t npos = SIZE_MAX;

    /** One that can hold buffers, but takes no blocks of its own. */
    chain() noexcept = default;

    explicit chain(buffer_pool &pool) noexcept { weir_chain_init(&chain_, pool.get()); }

    /** One whose new blocks are charged to an account. */
    explicit chain(account &payer) noexcept {
        if (payer)
            weir_chain_init_account(&chain_, payer.get());
    }

    /** The other is left as chain() is. */
    chain(chain &&other) noexcept : chain_(std::exchange(other.chain_, {})) {}

    chain &operator=(chain &&other) noexcept {
        weir_chain old = std::exchange(chain_, std::exchange(other.chain_, {}));
        weir_chain_clear(&old);
        return *this;
    }

    ~chain() { clear(); }

    weir_chain *get() noexcept { return &chain_; }

    const weir_chain *get() const noexcept { return &chain_; }

    std::size_t size() const noexcept { return chain_.len; }

    [[nodiscard]] bool empty() const noexcept { return size() == 0; }

    void clear() noexcept { weir_chain_clear(get()); }

    void consume(std::size_t n) noexcept { weir_chain_consume(get(), n); }

    [[nodiscard]] int append(buffer &&piece) noexcept {
        return weir_chain_append(get(), piece.get());
    }

    [[nodiscard]] int add(std::string_view bytes) noexcept {
        return weir_chain_add(get(), bytes.data(), bytes.size());
    }

    /** As weir_chain_share() and weir_chain_move(), with this chain as the one that grows. A share
     * can be refused, and a move may copy small pieces. */
    [[nodiscard]] int share_from(const chain &from, std::size_t offset, std::size_t n) noexcept {
        return weir_chain_share(get(), from.get(), offset, n);
    }

    [[nodiscard]] int move_from(chain &from, std::size_t n) noexcept {
        return weir_chain_move(get(), from.get(), n);
    }

    std::size_t peek(std::size_t offset, void *to, std::size_t n) const noexcept {
        return weir_chain_peek(get(), offset, to, n);
    }

    [[nodiscard]] int pullup(std::size_t n, std::string_view &out) noexcept {
        const void *bytes = nullptr;
        int error = weir_chain_pullup(get(), n, &bytes);
        if (!error)
            out = {static_cast<const char *>(bytes), n};
        return error;
    }

    [[nodiscard]] int prepend(std::string_view bytes) noexcept {
        return weir_chain_prepend(get(), bytes.data(), bytes.size());
    }

    /** What `room` held before is released. */
    [[nodiscard]] int reserve(std::size_t n, buffer &room) noexcept {
        room = {};
        return weir_chain_reserve(get(), n, room.get());
    }

    [[nodiscard]] int commit(buffer &&room, std::size_t n) noexcept {
        return weir_chain_commit(get(), room.get(), n);
    }

    /** Appends `bytes` without copying, and keeps `owner` until no chain refers to them. */
    template <class Owner>
    [[nodiscard]] int wrap(std::string_view bytes, std::unique_ptr<Owner> &&owner) noexcept {
        Owner *kept = owner.release();
        auto release = [](void *context) { delete static_cast<Owner *>(context); };
        int error =
            weir_chain_wrap(get(), bytes.data(), bytes.size(), release, detail::address(kept));
        if (error)
            owner.reset(kept);
        return error;
    }

    /** The offset of the first match from `offset` on, or npos. */
    std::size_t find(std::string_view bytes, std::size_t offset = 0) const noexcept {
        return weir_chain_find(get(), offset, bytes.data(), bytes.size());
    }

    /** Copies a line to `space`, whose size limits its length, and points `line` at the copy. */
    template <std::size_t Size>
    [[nodiscard]] int read_line(char (&space)[Size], std::string_view &line) noexcept {
        std::size_t length = 0;
        int error = weir_chain_read_line(get(), space, Size, &length);
        if (!error)
            line = {space, length};
        return error;
    }

private:
    weir_chain chain_{};
};

} // namespace weir

#endif
