/* Included once for each floating type. The transcendental functions have no branches, so a loop
   that calls them becomes vector instructions. tests/backends/native/test_functions.py has their errors. */

#define NAME(name) TYPED(rl_##name)
/* Every unit parses these files, and the type-generic macros would take several times as long. */
#define ABS BUILTIN(fabs)
#define COPYSIGN BUILTIN(copysign)
#if RL_HAS_FMA
#define FMA BUILTIN(fma)
#else
#define FMA RL_FMA
#endif

/* The value of a polynomial of functions_coefficients.h. */
#define SERIES(name, x) ({ REAL at = (x), series; TYPED(RL_##name); series; })
#define FIRST(coefficient) series = coefficient
#define THEN(coefficient) series = FMA(series, at, coefficient)

#define ONE ((BITS)1 << MANTISSA)
/* Adding this rounds to an integer, and leaves that integer in the low bits. */
#define ROUNDER BY_TYPE(0x3p22, 0x3p51)
#define NOT_A_NUMBER __builtin_nanf("")
/* The high part is short enough that its product with any exponent is exact. */
#define LN2_HIGH BY_TYPE(0x1.62e4p-1, 0x1.62e42feep-1)
#define LN2_LOW BY_TYPE(0x1.7f7d1cp-20, 0x1.a39ef35793c76p-33)
#define LOG2_E ((REAL)1.4426950408889634)

typedef union { REAL real; BITS bits; } NAME(either);
RL_INLINE BITS NAME(bits)(REAL x) { return (NAME(either)){.real = x}.bits; }
RL_INLINE REAL NAME(real)(BITS x) { return (NAME(either)){.bits = x}.real; }

/* NaN stays NaN. */
RL_INLINE REAL NAME(at_most)(REAL x, REAL limit) { return limit < x ? limit : x; }
RL_INLINE REAL NAME(at_least)(REAL x, REAL limit) { return limit > x ? limit : x; }
RL_INLINE REAL NAME(within)(REAL x, REAL limit) { return limit < ABS(x) ? COPYSIGN(limit, x) : x; }

#include "functions_exponential.h"
#include "functions_logarithmic.h"
#if RL_HAS_FMA
#include "functions_circular.h"
#include "functions_error.h"
#include "functions_power.h"
#endif

RL_INLINE REAL NAME(lerp)(REAL x, REAL y, REAL weight) {
    REAL from_start = x + weight * (y - x), from_end = y - (y - x) * (1 - weight);
    return ABS(weight) < (REAL)0.5 ? from_start : from_end;
}

RL_INLINE REAL NAME(remainder)(REAL x, REAL y) {
    REAL rest = BUILTIN(fmod)(x, y);
    return rest == 0 ? COPYSIGN(rest, y) : (rest < 0) != (y < 0) ? rest + y : rest;
}

RL_INLINE REAL NAME(floor_divide)(REAL x, REAL y) {
    if (y == 0) return x / y;
    REAL rest = BUILTIN(fmod)(x, y), whole = (x - rest) / y;
    if (rest != 0 && (rest < 0) != (y < 0)) whole -= 1;
    return whole == 0 ? COPYSIGN(whole, x / y) : BUILTIN(rint)(whole);
}

/* The macros above are written in these, and so are the same for each type. */
#undef REAL
#undef BITS
#undef TYPED
#undef BUILTIN
#undef BY_TYPE
#undef MANTISSA
#undef BIAS
