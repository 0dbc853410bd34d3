// The default normaliser, and with it the protocol of every normaliser.
//
// A normaliser is a monoid over runs of keys. Its state summarises the scores seen so far, and the
// nest keeps the matching weighted sum of values beside it. Whenever the state changes, the monoid
// returns a carry: the factor that brings the sum so far to the new state's scale.
// A masked pair arrives as a score of minus infinity, and must get the weight 0.
#pragma once

#include <limits>
#include <string_view>

#include "foveal/number/math.hpp"
#include "foveal/stage/formula.hpp"

namespace foveal::detail {

template <class Real>
struct carries {
  Real left, right;
};

// The online softmax of Milakov and Gimelshein (2018).
struct softmax_monoid {
  static constexpr role part = role::normaliser;
  static constexpr std::string_view name = "softmax";
  static constexpr std::string_view definition = "exp(s) / sum over keys of exp(s)";

  template <class Real>
  struct state {
    // Finite even when empty, so that no difference is ever of two infinities.
    Real peak = std::numeric_limits<typename Real::reading::precision>::lowest();
    Real total = 0;
  };

  // Takes in more scores, and turns them into weights on the new state's scale.
  template <class Real>
  FOVEAL_INLINE static Real update(state<Real>& seen, auto scores) {
    const Real peak = scores.maximum(seen.peak);
    const Real carry = exp_nonpositive(seen.peak - peak);
    const Real added = scores.weigh([&](Real score) { return exp_nonpositive(score - peak); });
    seen = {peak, seen.total * carry + added};
    return carry;
  }

  template <class Real>
  static carries<Real> merge(state<Real>& left, const state<Real>& right) {
    const Real peak = max(left.peak, right.peak);
    const carries<Real> carry{exp_nonpositive(left.peak - peak),
                              exp_nonpositive(right.peak - peak)};
    left = {peak, left.total * carry.left + right.total * carry.right};
    return carry;
  }

  // The last carry. A query that met no key gives zeros.
  template <class Real>
  FOVEAL_INLINE static Real finish(const state<Real>& seen) {
    return where(seen.total == 0, 0, 1 / seen.total);
  }
};

}  // namespace foveal::detail
