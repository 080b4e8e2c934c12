// The way a runtime uses narrowcast: its own context and threads, and outputs sized by inference.
#include <narrowcast.h>

#include <atomic>
#include <iostream>
#include <memory>
#include <numeric>
#include <stdexcept>
#include <thread>
#include <vector>

namespace {

void check(narrowcast_status status) {
    if (status != NARROWCAST_OK) throw std::runtime_error(narrowcast_last_error());
}

struct Tensor {
    narrowcast_spec spec;
    std::vector<uint8_t> bytes;

    explicit Tensor(const narrowcast_spec& inferred) : spec(inferred), bytes(inferred.bytes) {}
    narrowcast_tensor input() const { return {bytes.data(), spec.dtype, 0, spec.rank, spec.shape, nullptr}; }
    narrowcast_output output() { return {bytes.data(), bytes.size(), spec.dtype, 0, spec.rank, spec.shape}; }
};

Tensor cast(const narrowcast_context* context, const narrowcast_tensor& x, int32_t to) {
    narrowcast_spec spec;
    check(narrowcast_infer_cast(&x, to, &spec));
    Tensor y(spec);
    const narrowcast_output out = y.output();
    check(narrowcast_cast(context, &x, nullptr, &out));
    return y;
}

Tensor reduce_max(const narrowcast_context* context, const narrowcast_tensor& x, const std::vector<int64_t>& axes) {
    narrowcast_reduce_options options = NARROWCAST_REDUCE_OPTIONS_INIT;
    options.keepdims = 0;
    narrowcast_spec spec;
    check(narrowcast_infer_reduce_max(&x, axes.data(), axes.size(), &options, &spec));
    Tensor y(spec);
    const narrowcast_output out = y.output();
    check(narrowcast_reduce_max(context, &x, axes.data(), axes.size(), &options, &out));
    return y;
}

// A real runtime would hand the jobs to its pool.
void parallel_for(void* loops, size_t count, narrowcast_job job, void* job_data) {
    ++*static_cast<std::atomic<int>*>(loops);
    std::vector<std::thread> threads;
    for (size_t index = 0; index < count; ++index) threads.emplace_back(job, job_data, index);
    for (std::thread& thread : threads) thread.join();
}

}  // namespace

int main() try {
    narrowcast_context* handle = nullptr;
    check(narrowcast_context_new(&handle));
    const std::unique_ptr<narrowcast_context, void (*)(narrowcast_context*)> context(handle, narrowcast_context_free);
    std::atomic<int> loops{0};
    check(narrowcast_context_set_executor(context.get(), 4, parallel_for, &loops));

    const int64_t shape[] = {1 << 20, 3};
    std::vector<float> values(3 << 20);
    std::iota(values.begin(), values.end(), 0.0f);
    const narrowcast_tensor x = {values.data(), NARROWCAST_FLOAT, 0, 2, shape, nullptr};

    const Tensor halves = cast(context.get(), x, NARROWCAST_BFLOAT16);
    const Tensor columns = reduce_max(context.get(), halves.input(), {0});
    const narrowcast_tensor maxima = columns.input();

    std::cout << loops << " parallel loops; column maxima";
    const auto print = [](void*, size_t, const char* text, size_t) { std::cout << ' ' << text; };
    check(narrowcast_cast_to_strings(context.get(), &maxima, print, nullptr));
    std::cout << '\n';
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
