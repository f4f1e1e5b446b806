// The parts of <type_traits>, <utility> and <limits> that kernels use.
#pragma once

namespace std {
template <class T, T Value> struct integral_constant {
  static constexpr T value = Value;
  constexpr operator T() const { return Value; }
};
template <bool Value> using bool_constant = integral_constant<bool, Value>;
typedef bool_constant<true> true_type;
typedef bool_constant<false> false_type;
template <class A, class B> using is_same = bool_constant<__is_same(A, B)>;
template <class A, class B> constexpr bool is_same_v = __is_same(A, B);
template <class T> using is_integral = bool_constant<__is_integral(T)>;
template <class T> constexpr bool is_integral_v = __is_integral(T);
template <class T> using is_floating_point = bool_constant<__is_floating_point(T)>;
template <class T> constexpr bool is_floating_point_v = __is_floating_point(T);
template <bool, class A, class B> struct conditional { typedef A type; };
template <class A, class B> struct conditional<false, A, B> { typedef B type; };
template <bool Test, class A, class B> using conditional_t = typename conditional<Test, A, B>::type;
template <bool, class T = void> struct enable_if {};
template <class T> struct enable_if<true, T> { typedef T type; };
template <bool Test, class T = void> using enable_if_t = typename enable_if<Test, T>::type;

template <class T> constexpr __remove_reference_t(T)&& move(T&& value) { return static_cast<__remove_reference_t(T)&&>(value); }

template <class T> struct numeric_limits;
#define __limits__(T, least, smallest, most, step, endless) \
  template <> struct numeric_limits<T> { \
    static constexpr T lowest() { return least; } \
    static constexpr T min() { return smallest; } \
    static constexpr T max() { return most; } \
    static constexpr T epsilon() { return step; } \
    static constexpr T infinity() { return endless; } \
  };
__limits__(float, -FLT_MAX, FLT_MIN, FLT_MAX, FLT_EPSILON, HUGE_VALF)
__limits__(double, -DBL_MAX, DBL_MIN, DBL_MAX, DBL_EPSILON, HUGE_VAL)
__limits__(int, INT_MIN, INT_MIN, INT_MAX, 0, 0) __limits__(unsigned, 0, 0, UINT_MAX, 0, 0)
__limits__(long, LONG_MIN, LONG_MIN, LONG_MAX, 0, 0) __limits__(unsigned long, 0, 0, ULONG_MAX, 0, 0)
}
namespace cuda { namespace std { using namespace ::std; } }
