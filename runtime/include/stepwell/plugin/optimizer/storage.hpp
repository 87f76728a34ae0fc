// Where a parameter's values are, and in what form.
#pragma once

#include <stepwell/plugin/optimizer/formula.hpp>

namespace stepwell::kit {

// What a 16-bit weight has beside it.
enum class Master : int8_t { none, exact, compact, stochastic };
enum class Moments : int8_t { full, bf16, compact };

struct Layout {
  DType weight, gradient;
  Master master;
  Moments moments;

  bool operator==(const Layout&) const = default;

  SW_INLINE constexpr bool has_master() const {
    return master == Master::exact || master == Master::compact;
  }
  SW_INLINE constexpr DType master_dtype() const {
    if (master == Master::compact) return DType::i8;
    return weight == DType::bf16 ? DType::i16 : DType::f32;
  }
  SW_INLINE constexpr DType moment_dtype() const {
    if (moments == Moments::compact) return DType::u8;
    if (moments == Moments::bf16) return DType::bf16;
    return weight == DType::f64 ? DType::f64 : DType::f32;
  }
  SW_INLINE constexpr bool needs_noise() const {
    return master > Master::exact || moments != Moments::full;
  }
};

// A family is the layouts that share one compiled loop. A usual layout has a family to itself, in
// which every branch is resolved.
template <DType kDType, Master kMaster, Moments kMoments>
struct Usual {
  using Real = float;
  static constexpr bool kIsUsual = true;
  static constexpr bool kIsPacked = kMaster != Master::none;
  static constexpr bool kIsCompact = kMoments == Moments::compact;
  SW_INLINE static Layout resolve(Layout /*stored*/) { return {kDType, kDType, kMaster, kMoments}; }
  static bool has(Layout layout) { return layout == resolve(layout); }
};

template <class Computed>
struct AnyIn {
  using Real = Computed;
  static constexpr bool kIsUsual = false;
  static constexpr bool kIsPacked = false;
  static constexpr bool kIsCompact = false;
  SW_INLINE static Layout resolve(Layout stored) { return stored; }
  static bool has(Layout layout) {
    return (layout.weight == DType::f64) == std::is_same_v<Real, double>;
  }
};

// A parameter goes to the first family that has its layout.
template <class Body>
void for_each_family(const Body& body) {
  body(Usual<DType::f32, Master::none, Moments::full>{});
  body(Usual<DType::bf16, Master::exact, Moments::full>{});
  body(Usual<DType::bf16, Master::compact, Moments::compact>{});
  body(AnyIn<float>{});
  body(AnyIn<double>{});
}

// Sums of squares, from a layerwise formula's trial pass.
struct Norms {
  double weight, direction;

  SW_INLINE friend Norms operator+(const Norms& a, const Norms& b) {
    return {a.weight + b.weight, a.direction + b.direction};
  }
};

struct Storage {
  Layout layout;
  int32_t weight_id, gradient_id;
  int32_t position;  // Among its optimizer's parameters.
  void* weight;
  void* master;
  void* state[kMaxStates];      // Null if the options leave it out.
  BFloat16* units[kMaxStates];  // Compact moments only.
  int64_t* updates;
  Norms* own_norms;    // Of this rank's slices,
  const Norms* norms;  // and of the whole parameter.
};

}  // namespace stepwell::kit
