// A user's program. It prints the instruction set and threads that it was given.
#include <iostream>

#include <foveal/foveal.hpp>

int main() try {
  using namespace foveal;
  constexpr auto attention = weight(causal) | aggregate();
  const xt::xtensor<float, 2> zeros = {{0}, {0}}, values = {{2}, {4}};
  const xt::xtensor<float, 2> out = attention(zeros, zeros, values);
  std::cout << explain(attention) << detail::default_thread_count() << " threads\n";
  return out(0, 0) == 2 && out(1, 0) == 3 ? 0 : 1;
} catch (const std::exception& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}
