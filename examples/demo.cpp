// Defines a variant, runs it fused and plainly, and prints the error and the speed.
#include <chrono>
#include <iostream>

#include <xtensor/generators/xrandom.hpp>

#include <foveal/foveal.hpp>

using namespace foveal;

constexpr auto decay = modify(
    [](auto score, auto at, auto slope) { return score - slope(at.head) * abs(at.query - at.key); },
    input<"slopes">);
constexpr auto same_document =
    mask([](auto at, auto doc) { return doc(at.query) == doc(at.key); }, input<"doc", int>);
constexpr auto mine = weight(softcap(30), decay, causal&& same_document) | aggregate();

double milliseconds(const auto& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
      .count();
}

int main() try {
  const auto random = [] { return xt::eval(xt::random::randn<float>({1, 8, 1024, 64})); };
  const xt::xtensor<float, 4> q = random(), k = random(), v = random();
  const xt::xtensor<float, 1> slopes = xt::exp2(-xt::arange<float>(1, 9));
  const xt::xtensor<int, 1> documents = xt::arange(1024) / 400;

  const auto run = [&](const auto& attention) {
    return attention(q, k, v, input<"slopes"> = slopes, input<"doc", int> = documents);
  };
  xt::xtensor<float, 4> fused;
  xt::xtensor<double, 4> exact;
  double fused_time = INFINITY;
  for (int repeat = 0; repeat < 20; ++repeat) {
    fused_time = std::min(fused_time, milliseconds([&] { fused = run(mine); }));
  }
  const double plain_time = milliseconds([&] { exact = run(reference(mine)); });
  const double error = xt::amax(xt::abs(fused - exact))();

  std::cout.precision(3);
  std::cout << explain(mine) << "\n8 heads of 1024 x 64, in three documents\n"
            << "  fused       " << fused_time << " ms (best of 20)\n"
            << "  reference   " << plain_time << " ms\n"
            << "  largest difference " << error << '\n';
  return error < 1e-5 ? 0 : 1;
} catch (const std::exception& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}
