/* References to a block: slicing, growing and releasing. */
#include "buffers.h"
#include <criterion/criterion.h>
#include <criterion/redirect.h>

static weir_bufpool *pool;

static void set_up(void) {
    pool = BUFPOOL(.name = "frames", CLASSES(100), .headroom = 16, .budget = 2 * 116);
}

static void tear_down(void) {
    CHECK_EQ(room_for(pool, 100), 2);
    destroy_bufpool(pool);
}

TestSuite(buffer, .init = set_up, .fini = tear_down);

static void *release_buffer(void *buf) {
    weir_buf_release(buf);
    return NULL;
}

Test(buffer, a_block_is_in_use_until_its_last_slice_is_released_on_any_thread) {
    weir_buf buf = take(pool, 50);
    weir_buf slice = slice_of(&buf, 10, 20), inner = slice_of(&slice, 20, 0);
    CHECK(slice.data == buf.data + 10 && slice.len == 20 && inner.data == buf.data + 30);
    weir_buf_release(&buf);
    on_new_thread(release_buffer, &slice);
    CHECK_EQ(bytes_of(pool).bytes_in_use, 116);
    on_new_thread(release_buffer, &inner);
    CHECK_EQ(bytes_of(pool).bytes_in_use, 0);
}

Test(buffer, release_zeroes_it_and_a_zeroed_one_is_nothing) {
    weir_buf buf = take(pool, 1), slice;
    weir_buf_release(&buf);
    CHECK(all_bytes_are(&buf, sizeof buf, 0));
    weir_buf_release(&buf);
    weir_buf_release(NULL);
    CHECK_EQ(weir_buf_slice(&buf, 0, 0, &slice), EINVAL);
    CHECK_EQ(weir_buf_grow_back(&buf, 0), EINVAL);
    CHECK_EQ(weir_buf_headroom(&buf) + weir_buf_tailroom(&buf), 0);
}

Test(buffer, a_slice_out_of_range_changes_nothing) {
    static const size_t ranges[][2] = {{0, 51}, {51, 0}, {50, 1}, {2, SIZE_MAX}, {SIZE_MAX, 2}};
    weir_buf buf = take(pool, 50), out = {.len = 77};
    for (size_t i = 0; i < LENGTH(ranges); i++)
        CHECK_EQ(weir_buf_slice(&buf, ranges[i][0], ranges[i][1], &out), EINVAL);
    CHECK(!out.data && out.len == 77);
    CHECK_EQ(weir_buf_tailroom(&buf), 50);
    weir_buf_release(&buf);
}

Test(buffer, slicing_into_itself_narrows_it) {
    weir_buf buf = take(pool, 50);
    CHECK_EQ(weir_buf_slice(&buf, 10, 5, &buf), 0);
    CHECK(buf.len == 5 && weir_buf_headroom(&buf) == 26 && weir_buf_tailroom(&buf) == 85);
    weir_buf_release(&buf);
}

Test(buffer, it_grows_to_the_ends_of_its_block_and_no_further) {
    weir_buf buf = take(pool, 50);
    unsigned char *data = buf.data;
    CHECK_EQ(weir_buf_grow_front(&buf, 17), ENOSPC);
    CHECK_EQ(weir_buf_grow_front(&buf, SIZE_MAX), ENOSPC);
    CHECK_EQ(weir_buf_grow_back(&buf, 51), ENOSPC);
    CHECK_EQ(weir_buf_grow_back(&buf, SIZE_MAX), ENOSPC);
    CHECK_EQ(weir_buf_grow_front(&buf, 16), 0);
    CHECK_EQ(weir_buf_grow_back(&buf, 50), 0);
    CHECK(buf.data == data - 16 && buf.len == 116);
    memset(buf.data, 1, buf.len);
    weir_buf_release(&buf);
}

Test(buffer, it_cannot_grow_while_shared) {
    weir_buf buf = take(pool, 50), slice = slice_of(&buf, 0, 1);
    CHECK_EQ(weir_buf_headroom(&buf) + weir_buf_tailroom(&buf), 0);
    CHECK_EQ(weir_buf_grow_front(&buf, 1), EBUSY);
    CHECK_EQ(weir_buf_grow_back(&slice, 1), EBUSY);
    weir_buf_release(&buf);
    CHECK_EQ(weir_buf_grow_back(&slice, 99), 0);
    weir_buf_release(&slice);
}

Test(buffer, one_that_reaches_outside_its_block_is_refused) {
    weir_buf buf = take(pool, 100), out;
    weir_buf wrong[] = {buf, buf, buf, buf};
    wrong[0].len++;
    wrong[1].len = SIZE_MAX;
    wrong[2].data -= 17;
    wrong[3].data += 101;
    weir_chain chain = chain_on(pool);
    for (size_t i = 0; i < LENGTH(wrong); i++) {
        CHECK_EQ(weir_buf_slice(&wrong[i], 0, 1, &out), EINVAL);
        CHECK_EQ(weir_buf_grow_front(&wrong[i], 0), EINVAL);
        CHECK_EQ(weir_chain_append(&chain, &wrong[i]), EINVAL);
        CHECK_EQ(weir_buf_tailroom(&wrong[i]), 0);
    }
    weir_buf_release(&buf);
}

Test(buffer, releasing_a_stale_copy_is_reported_and_harmless) {
    if (UNDER_ASAN)
        cr_skip_test("ASan reports it first");
    cr_redirect_stderr();
    for (int turn = 0; turn < 2; turn++) { /* with room to spare, then after a shortage */
        weir_buf buf = take(pool, 1), copy = buf, out;
        weir_buf_release(&buf);
        CHECK_EQ(weir_buf_slice(&copy, 0, 1, &out), EINVAL);
        weir_buf_release(&copy);
        CHECK_EQ(room_for(pool, 100), 2);
    }
    cr_assert_stderr_eq_str(
        "weir: frames: a buffer was released twice, through a copy of its weir_buf\n");
}
