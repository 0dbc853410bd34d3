// Reproduces whole attention layers of GPT-2 and SmolLM2, each as one pipeline, from the files
// that capture_layers.py writes.
#include <filesystem>
#include <iostream>
#include <set>

#include <xtensor/io/xnpy.hpp>

#include <foveal/foveal.hpp>

using namespace foveal;
namespace fs = std::filesystem;

auto gpt2(const auto& load) {
  return project(affine(load("wq"), load("bq")), affine(load("wk"), load("bk")),
                 affine(load("wv"), load("bv")), heads(12)) |
         weight(causal) | aggregate() | project(affine(load("wo"), load("bo")));
}

auto smollm2(const auto& load) {
  return project(load("wq"), load("wk"), load("wv"), heads(9, 3)) | rotate(rope_halves(100000)) |
         weight(causal) | aggregate() | project(load("wo"));
}

double relative_error(const auto& found, const auto& expected) {
  return std::sqrt(xt::sum<double>(xt::square(found - expected))() /
                   xt::sum<double>(xt::square(expected))());
}

bool reproduces(const fs::path& folder) {
  const auto load = [&](const std::string& name) -> xt::xarray<float> {
    return xt::load_npy<float>((folder / (name + ".npy")).string());
  };
  const auto compare = [&](const auto& layer) {
    const auto x = load("x");
    const auto fused = layer(x);
    const double error = relative_error(fused, load("y"));
    std::cout << folder.filename().string() << ", " << x.shape(1) << " tokens: " << error
              << " from transformers, " << relative_error(fused, reference(layer)(x))
              << " from reference\n";
    return error < 1e-5;
  };
  return folder.filename().string().starts_with("gpt2") ? compare(gpt2(load))
                                                        : compare(smollm2(load));
}

int main(int count, char** arguments) try {
  if (count != 2) throw std::invalid_argument("usage: model_layers FOLDER");
  const std::set<fs::path> layers(fs::directory_iterator{arguments[1]}, {});
  if (layers.empty()) throw std::invalid_argument("no layers there: run capture_layers.py first");
  std::cout.precision(2);
  return std::count_if(layers.begin(), layers.end(), reproduces) == std::ssize(layers) ? 0 : 1;
} catch (const std::exception& failure) {
  std::cerr << failure.what() << '\n';
  return 1;
}
