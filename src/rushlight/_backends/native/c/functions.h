/* The functions that a primitive's C form may call, for float and double alike. */
#pragma once
#include "functions_coefficients.h"
#include "kernel.h"

#define RL_INFINITY __builtin_inff()
#define RL_LIBM(name, x, ...) \
    _Generic((x), float: __builtin_##name##f((float)(x), ##__VA_ARGS__), \
             default: __builtin_##name((double)(x), ##__VA_ARGS__))
#define RL_OWN(name, x, ...) \
    _Generic((x), float: rl_##name##_float, default: rl_##name##_double)(x, ##__VA_ARGS__)

/* Kernels are built without contraction, so that a * b - a * b stays 0 as it is in eager.
   Most of our functions rely on exact products, so a CPU without them calls the C library. */
#if defined(__FMA__) || defined(__aarch64__)
#define RL_HAS_FMA 1
#define RL_FMA(a, b, c) RL_LIBM(fma, a, b, c)
#define RL_OWN_IF_FMA RL_OWN
#else
#define RL_HAS_FMA 0
#define RL_FMA(a, b, c) ((a) * (b) + (c))
#define RL_OWN_IF_FMA RL_LIBM
#endif

#define rl_ceil(x) RL_LIBM(ceil, x)
#define rl_copysign(x, y) RL_LIBM(copysign, x, y)
#define rl_floor(x) RL_LIBM(floor, x)
#define rl_fmod(x, y) RL_LIBM(fmod, x, y)
#define rl_rint(x) RL_LIBM(rint, x)
#define rl_sqrt(x) RL_LIBM(sqrt, x)
#define rl_trunc(x) RL_LIBM(trunc, x)

#define rl_exp(x) RL_OWN(exp, x)
#define rl_expm1(x) RL_OWN(expm1, x)
#define rl_floor_divide(x, y) RL_OWN(floor_divide, x, y)
#define rl_lerp(x, y, weight) RL_OWN(lerp, x, y, weight)
#define rl_log(x) RL_OWN(log, x)
#define rl_log1p(x) RL_OWN(log1p, x)
#define rl_remainder(x, y) RL_OWN(remainder, x, y)
#define rl_tanh(x) RL_OWN(tanh, x)

#define rl_acos(x) RL_OWN_IF_FMA(acos, x)
#define rl_acosh(x) RL_OWN_IF_FMA(acosh, x)
#define rl_asin(x) RL_OWN_IF_FMA(asin, x)
#define rl_asinh(x) RL_OWN_IF_FMA(asinh, x)
#define rl_atan(x) RL_OWN_IF_FMA(atan, x)
#define rl_atan2(y, x) RL_OWN_IF_FMA(atan2, y, x)
#define rl_atanh(x) RL_OWN_IF_FMA(atanh, x)
#define rl_cos(x) RL_OWN_IF_FMA(cos, x)
#define rl_cosh(x) RL_OWN_IF_FMA(cosh, x)
#define rl_erf(x) RL_OWN_IF_FMA(erf, x)
#define rl_erfc(x) RL_OWN_IF_FMA(erfc, x)
#define rl_exp2(x) RL_OWN_IF_FMA(exp2, x)
#define rl_hypot(x, y) RL_OWN_IF_FMA(hypot, x, y)
#define rl_log10(x) RL_OWN_IF_FMA(log10, x)
#define rl_log2(x) RL_OWN_IF_FMA(log2, x)
#define rl_pow(x, y) RL_OWN_IF_FMA(pow, x, y)
#define rl_sin(x) RL_OWN_IF_FMA(sin, x)
#define rl_sinh(x) RL_OWN_IF_FMA(sinh, x)
#define rl_tan(x) RL_OWN_IF_FMA(tan, x)

#define rl_abs(x) \
    _Generic((x), float: __builtin_fabsf((float)(x)), double: __builtin_fabs((double)(x)), \
             default: (x) < 0 ? -(x) : (x))
#define RL_SHIFTS_OUT(x, by) ((uint64_t)(by) >= 8 * sizeof(x))
#define rl_shift_left(x, by) (RL_SHIFTS_OUT(x, by) ? 0 : (uint64_t)(x) << (by))
#define rl_shift_right(x, by) (RL_SHIFTS_OUT(x, by) ? -((x) < 0) : (x) >> (by))

#define REAL float
#define BITS uint32_t
#define TYPED(name) name##_float
#define BUILTIN(name) __builtin_##name##f
#define BY_TYPE(for_float, for_double) ((float)(for_float))
#define MANTISSA 23
#define BIAS 127
#include "functions_of_real.h"

#define REAL double
#define BITS uint64_t
#define TYPED(name) name##_double
#define BUILTIN(name) __builtin_##name
#define BY_TYPE(for_float, for_double) ((double)(for_double))
#define MANTISSA 52
#define BIAS 1023
#include "functions_of_real.h"

/* float16 and bfloat16, which are kept as their bits. Rounding is to the nearest, or else even. */
RL_INLINE float rl_from_brain(uint32_t x) { return rl_real_float(x << 16); }
RL_INLINE uint16_t rl_to_brain(float x) {
    uint32_t bits = rl_bits_float(x);
    return (x != x ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}
/* With `?:`, GCC would move the arithmetic into a branch, and make no vectors. */
RL_INLINE uint32_t rl_below(uint32_t x, uint32_t limit, uint32_t chosen, uint32_t other) {
    return other ^ ((chosen ^ other) & (int32_t)(x - limit) >> 31);
}
RL_INLINE float rl_from_half(uint32_t x) {
    uint32_t size = (x & 0x7fff) << 13, normal = size + rl_below(size, 31 << 23, 112, 224) * 0x800000;
    uint32_t tiny = rl_bits_float(rl_real_float(normal + 0x800000) - 0x1p-14f);
    return rl_real_float(rl_below(size, 0x800000, tiny, normal) | (x & 0x8000) << 16);
}
RL_INLINE uint16_t rl_to_half(float x) {
    uint32_t size = rl_bits_float(x) & 0x7fffffff, huge = rl_below(size, 0x7f800001, 0x7c00, 0x7e00);
    uint32_t normal = (size - (112 << 23) + 0xfff + (size >> 13 & 1)) >> 13;
    uint32_t tiny = rl_bits_float(rl_real_float(size) + 0.5f) - rl_bits_float(0.5f);
    uint32_t sign = rl_bits_float(x) >> 16 & 0x8000;
    return sign | rl_below(size, 113 << 23, tiny, rl_below(size, 143 << 23, normal, huge));
}
