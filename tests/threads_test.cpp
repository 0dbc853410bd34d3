#include <atomic>
#include <thread>

#include "support.hpp"

using namespace foveal;
using namespace support;

namespace {

struct fixture {
  dice random{1};
  floats w = random.normal({32, 32}, 0.2);
  floats x = random.normal({2, 150, 32});

  auto layer() const {
    return project(w, w, w, heads(4)) | rotate(rope_halves(100)) | weight(causal) | aggregate() |
           project(w);
  }
};

}  // namespace

TEST_CASE_METHOD(fixture, "several threads may call one pipeline at once") {
  const auto shared = layer();
  const flat expected = shared(x);
  std::atomic<int> agreeing = 0;
  {
    std::vector<std::jthread> callers(4);
    for (auto& caller : callers) {
      caller = std::jthread([&] {
        for (int repeat = 0; repeat < 5; ++repeat)
          agreeing += difference(shared(x), expected) == 0 ? 1 : 0;
      });
    }
  }
  CHECK(agreeing == 20);
}

TEST_CASE_METHOD(fixture, "a host may bring its own threads") {
  int launches = 0;
  const parallel_for own_threads = [&](int count, const std::function<void(int)>& work) {
    ++launches;
    std::vector<std::jthread> workers(count);
    for (int worker = 0; worker < count; ++worker) workers[worker] = std::jthread(work, worker);
  };
  const parallel_for backwards = [](int count, const std::function<void(int)>& work) {
    while (count-- > 0) work(count);
  };
  const flat expected = layer()(x, schedule{.threads = 1});
  CHECK(difference(layer()(x, schedule{.threads = 3, .executor = own_threads}), expected) == 0);
  CHECK(difference(layer()(x, schedule{.threads = 7, .executor = backwards}), expected) == 0);
  CHECK(launches == 5);
}

TEST_CASE("an exception in a worker reaches the caller") {
  const auto failing = [](int, std::ptrdiff_t task) {
    if (task == 5) throw std::runtime_error("task five");
  };
  CHECK_THROWS_WITH(detail::run_tasks({.workers = 2}, 8, failing), "task five");
}

TEST_CASE("what an earlier call left in scratch memory changes no bit") {
  dice random(2);
  const floats q = random.normal({64, 8}), k = random.normal({21, 8}),
               longer = random.normal({32, 8});
  const auto wavy =
      weight(modify([](auto score, auto) { return sin(score); }), bias(input<"bias">)) |
      aggregate();
  const floats added = random.normal({64, 21}), loud = random.normal({64, 32}, 1e4);
  const auto alone = schedule{.threads = 1};
  release_scratch();
  const flat expected = wavy(q, k, k, input<"bias"> = added, alone);
  wavy(floats(1e3F * q), longer, longer, input<"bias"> = loud, alone);
  CHECK(difference(wavy(q, k, k, input<"bias"> = added, alone), expected) == 0);
}
