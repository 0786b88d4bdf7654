/* Pools of one C type: the calls of weir.h without `void *`, and at no cost. */
#ifndef WEIR_TYPED_H
#define WEIR_TYPED_H

#include <string.h>
#include <weir/weir.h>

/**
 * Declares `name_pool`, a pool of `type`, and its functions.
 *
 * Write it at file scope, with a semicolon. `WEIR_DEFINE_POOL(enemy, struct enemy);` gives these,
 * each of which behaves as the function in weir.h that it is named after:
 *
 *     enemy_pool *enemy_pool_create(const weir_config *config);
 *     size_t enemy_pool_destroy(enemy_pool *pool);
 *     struct enemy *enemy_pool_acquire(enemy_pool *pool);
 *     int enemy_pool_acquire_timed(enemy_pool *pool, int64_t timeout_ns, struct enemy **out);
 *     int enemy_pool_acquire_many(enemy_pool *pool, struct enemy **out, size_t n);
 *     size_t enemy_pool_acquire_some(enemy_pool *pool, struct enemy **out, size_t n);
 *     int enemy_pool_release(enemy_pool *pool, struct enemy *object);
 *     int enemy_pool_release_many(enemy_pool *pool, struct enemy *const *objects, size_t n);
 *     struct enemy *enemy_pool_next(weir_iter *iter);
 *     struct enemy *enemy_pool_resolve(const enemy_pool *pool, weir_handle handle);
 *     struct enemy *enemy_pool_claim(enemy_pool *pool, weir_handle handle);
 *     int enemy_pool_release_handle(enemy_pool *pool, weir_handle handle);
 *
 * `enemy_pool_base(pool)` gives the `weir_pool *` for every other call.
 *
 * `config` may be NULL. The type supplies `object_size`, `name` and a sufficient `alignment` where
 * they are zero. A size or an alignment too small for the type gets EINVAL.
 *
 * Passing a pool or an object of the wrong type does not compile, except as C under GCC before 14,
 * which only warns. Assigning a result to the wrong type may likewise be only a warning in C;
 * `-Werror=incompatible-pointer-types` makes errors of both. Iterators and handles carry no type.
 */
#define WEIR_DEFINE_POOL(name, type)                                                               \
    typedef struct name##_pool name##_pool;                                                        \
    typedef type name##_pool_object_;                                                              \
    WEIR_PARAMETER_(name##_pool *, name##_pool_self_);                                             \
    WEIR_PARAMETER_(const name##_pool *, name##_pool_const_);                                      \
    WEIR_PARAMETER_(name##_pool_object_ *, name##_pool_one_);                                      \
    WEIR_PARAMETER_(name##_pool_object_ **, name##_pool_out_);                                     \
    WEIR_PARAMETER_(name##_pool_object_ *const *, name##_pool_many_);                              \
    WEIR_TYPED_ weir_pool *name##_pool_base(name##_pool_self_ pool) {                              \
        return WEIR_PASS_(weir_pool *, pool);                                                      \
    }                                                                                              \
    WEIR_TYPED_ name##_pool *name##_pool_create(const weir_config *config) {                       \
        return WEIR_AS_(name##_pool *,                                                             \
                        weir_create_typed_(config, #name, sizeof(type), WEIR_ALIGNOF_(type)));     \
    }                                                                                              \
    WEIR_TYPED_ size_t name##_pool_destroy(name##_pool_self_ pool) {                               \
        return weir_destroy(name##_pool_base(pool));                                               \
    }                                                                                              \
    WEIR_TYPED_ name##_pool_object_ *name##_pool_acquire(name##_pool_self_ pool) {                 \
        return WEIR_AS_(name##_pool_object_ *, weir_acquire(name##_pool_base(pool)));              \
    }                                                                                              \
    WEIR_TYPED_ int name##_pool_acquire_timed(name##_pool_self_ pool, int64_t timeout_ns,          \
                                              name##_pool_out_ out) {                              \
        return weir_acquire_timed(name##_pool_base(pool), timeout_ns, WEIR_PASS_(void **, out));   \
    }                                                                                              \
    WEIR_TYPED_ int name##_pool_acquire_many(name##_pool_self_ pool, name##_pool_out_ out,         \
                                             size_t n) {                                           \
        return weir_acquire_many(name##_pool_base(pool), WEIR_PASS_(void **, out), n);             \
    }                                                                                              \
    WEIR_TYPED_ size_t name##_pool_acquire_some(name##_pool_self_ pool, name##_pool_out_ out,      \
                                                size_t n) {                                        \
        return weir_acquire_some(name##_pool_base(pool), WEIR_PASS_(void **, out), n);             \
    }                                                                                              \
    WEIR_TYPED_ int name##_pool_release(name##_pool_self_ pool, name##_pool_one_ object) {         \
        return weir_release(name##_pool_base(pool), WEIR_VALUE_(object));                          \
    }                                                                                              \
    WEIR_TYPED_ int name##_pool_release_many(name##_pool_self_ pool, name##_pool_many_ objects,    \
                                             size_t n) {                                           \
        return weir_release_many(name##_pool_base(pool), WEIR_PASS_(void *const *, objects), n);   \
    }                                                                                              \
    WEIR_TYPED_ name##_pool_object_ *name##_pool_next(weir_iter *iter) {                           \
        return WEIR_AS_(name##_pool_object_ *, weir_next(iter));                                   \
    }                                                                                              \
    WEIR_TYPED_ name##_pool_object_ *name##_pool_resolve(name##_pool_const_ pool,                  \
                                                         weir_handle handle) {                     \
        return WEIR_AS_(name##_pool_object_ *,                                                     \
                        weir_resolve(WEIR_PASS_(const weir_pool *, pool), handle));                \
    }                                                                                              \
    WEIR_TYPED_ name##_pool_object_ *name##_pool_claim(name##_pool_self_ pool,                     \
                                                       weir_handle handle) {                       \
        return WEIR_AS_(name##_pool_object_ *, weir_claim(name##_pool_base(pool), handle));        \
    }                                                                                              \
    WEIR_TYPED_ int name##_pool_release_handle(name##_pool_self_ pool, weir_handle handle) {       \
        return weir_release_handle(name##_pool_base(pool), handle);                                \
    }                                                                                              \
    struct name##_pool /* takes the caller's semicolon */

/* All that follows is private. */

#ifdef __cplusplus
#define WEIR_AS_(type, pointer) reinterpret_cast<type>(pointer)
#define WEIR_ALIGNOF_(type) alignof(type)
#else
#define WEIR_AS_(type, pointer) ((type)(pointer))
#define WEIR_ALIGNOF_(type) _Alignof(type)
#endif

#if defined(__GNUC__) || defined(__clang__)
#define WEIR_TYPED_ static inline __attribute__((unused))
#else
#define WEIR_TYPED_ static inline
#endif

/* Clang only warns about an incompatible pointer in C, but refuses one for a transparent union,
 * which is otherwise as the pointer in it. GCC would warn about every right call under -pedantic,
 * and Clang's analyzer would lose track of the pointer. */
#if defined(__clang__) && !defined(__cplusplus) && !defined(__clang_analyzer__)
#define WEIR_PARAMETER_(type, name)                                                                \
    typedef union __attribute__((transparent_union)) {                                             \
        type value_;                                                                               \
    } name
#define WEIR_VALUE_(parameter) ((parameter).value_)
#else
#define WEIR_PARAMETER_(type, name) typedef type name
#define WEIR_VALUE_(parameter) (parameter)
#endif
#define WEIR_PASS_(type, parameter) WEIR_AS_(type, WEIR_VALUE_(parameter))

static inline weir_pool *weir_create_typed_(const weir_config *given, const char *name, size_t size,
                                            size_t alignment) {
    weir_config config;
    if (given)
        config = *given;
    else
        memset(&config, 0, sizeof config);
    if (!config.name)
        config.name = name;
    if (!config.object_size)
        config.object_size = size;
    /* Keep the default where it will do, since it gives large objects whole cache lines. */
    if (!config.alignment && alignment > (config.object_size >= 64 ? 64 : WEIR_MAX_ALIGN_))
        config.alignment = alignment;
    /* weir_create() refuses a size of 0, and sets errno. */
    if (config.object_size < size || (config.alignment && config.alignment < alignment))
        config.object_size = 0;
    return weir_create(&config);
}

#endif
