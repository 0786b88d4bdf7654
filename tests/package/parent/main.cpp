#include <cstdio>
#include <weir/weir.hpp>

int main() try {
    weir::pool<int> pool(1);
    auto only = pool.make(7);
    std::puts(weir_version());
    return *only != 7 || pool.try_make();
} catch (...) {

    return 1;
}
