/* Included once for each floating type. The transcendental functions have no branches and no
   tables, so a loop that calls them becomes vector instructions. */

#define ONE ((BITS)1 << MANTISSA)
#define IS_DOUBLE (MANTISSA > 23)
/* Adding this rounds to an integer, and leaves that integer in the low bits. */
#define ROUNDER ((REAL)(3 * (ONE / 2)))
#define HORNER(coefficient) series = RL_FMA(series, r, (REAL)(coefficient))

RL_INLINE BITS NAME(bits)(REAL x) { return (union { REAL real; BITS bits; }){.real = x}.bits; }
RL_INLINE REAL NAME(real)(BITS x) { return (union { REAL real; BITS bits; }){.bits = x}.real; }

/* Writes x as n ln 2 + r with |r| <= ln 2 / 2, and returns expm1(r) by its Taylor series. */
RL_INLINE REAL NAME(reduced_expm1)(REAL x, BITS *n) {
    REAL shifted = RL_FMA(x, (REAL)1.4426950408889634, ROUNDER), whole = shifted - ROUNDER;
    REAL r = RL_FMA(whole, (REAL)-LN2_LOW, RL_FMA(whole, (REAL)-LN2_HIGH, x));
    REAL series = IS_DOUBLE ? 1.0 / 6227020800 : 1.0 / 5040;
    if (IS_DOUBLE) {
        HORNER(1.0 / 479001600), HORNER(1.0 / 39916800), HORNER(1.0 / 3628800);
        HORNER(1.0 / 362880), HORNER(1.0 / 40320), HORNER(1.0 / 5040);
    }
    HORNER(1.0 / 720), HORNER(1.0 / 120), HORNER(1.0 / 24), HORNER(1.0 / 6), HORNER(0.5);
    *n = NAME(bits)(shifted) - NAME(bits)(ROUNDER);
    return RL_FMA(series, r * r, r);
}

RL_INLINE REAL NAME(exp)(REAL x) {
    REAL limit = IS_DOUBLE ? 750 : 105;
    BITS n;
    x = -limit > x ? -limit : x;
    REAL growth = 1 + NAME(reduced_expm1)(limit < x ? limit : x, &n);
    /* In two steps, which reach both infinity and the subnormal numbers. */
    BITS both = n + 2 * BIAS, half = both >> 1;
    return growth * NAME(real)(half << MANTISSA) * NAME(real)((both - half) << MANTISSA);
}

/* For x whose result is far from overflow. */
RL_INLINE REAL NAME(small_expm1)(REAL x) {
    BITS n;
    REAL series = NAME(reduced_expm1)(x, &n), scale = NAME(real)((n + BIAS) << MANTISSA);
    return RL_FMA(scale, series, scale - 1);
}

RL_INLINE REAL NAME(expm1)(REAL x) {
    REAL limit = 40, low = -limit > x ? -limit : x;
    REAL near = rl_copysign(NAME(small_expm1)(limit < low ? limit : low), x), far = NAME(exp)(x);
    return x > limit ? far : near;
}

RL_INLINE REAL NAME(tanh)(REAL x) {
    REAL limit = 20, size = rl_abs(x);
    REAL growth = NAME(small_expm1)(2 * (limit < size ? limit : size));
    return rl_copysign(growth / (growth + 2), x);
}

/* With x = 2^n m and m near 1, log m = 2 atanh((m - 1) / (m + 1)), by its Taylor series. */
RL_INLINE REAL NAME(log)(REAL x) {
    REAL is_subnormal = x < NAME(real)(ONE) ? MANTISSA : 0;
    BITS root_half = NAME(bits)((REAL)0.7071067811865476);
    BITS bits = NAME(bits)(x * (x < NAME(real)(ONE) ? (REAL)ONE : 1)) + (BIAS * ONE - root_half);
    REAL n = NAME(real)(NAME(bits)(ROUNDER) + (bits >> MANTISSA)) - (ROUNDER + BIAS) - is_subnormal;
    REAL f = NAME(real)((bits & (ONE - 1)) + root_half) - 1, s = f / (f + 2), r = s * s;
    REAL series = IS_DOUBLE ? 2.0 / 21 : 2.0 / 9;
    if (IS_DOUBLE) {
        HORNER(2.0 / 19), HORNER(2.0 / 17), HORNER(2.0 / 15);
        HORNER(2.0 / 13), HORNER(2.0 / 11), HORNER(2.0 / 9);
    }
    HORNER(2.0 / 7), HORNER(2.0 / 5), HORNER(2.0 / 3);
    REAL small = RL_FMA(s, RL_FMA(series, r, -f), n * (REAL)LN2_LOW) + f;
    REAL special = x == 0 ? -RL_INFINITY : x < 0 ? __builtin_nanf("") : x;
    return (x > 0) & (x < RL_INFINITY) ? RL_FMA(n, (REAL)LN2_HIGH, small) : special;
}

RL_INLINE REAL NAME(log1p)(REAL x) {
    REAL sum = 1 + x, corrected = NAME(log)(sum) * (x / (sum - 1));
    return (sum == 1) | (x == RL_INFINITY) ? x : corrected;
}

RL_INLINE REAL NAME(lerp)(REAL x, REAL y, REAL weight) {
    REAL from_start = x + weight * (y - x), from_end = y - (y - x) * (1 - weight);
    return rl_abs(weight) < (REAL)0.5 ? from_start : from_end;
}

RL_INLINE REAL NAME(remainder)(REAL x, REAL y) {
    REAL rest = rl_fmod(x, y);
    return rest == 0 ? rl_copysign(rest, y) : (rest < 0) != (y < 0) ? rest + y : rest;
}

RL_INLINE REAL NAME(floor_divide)(REAL x, REAL y) {
    if (y == 0) return x / y;
    REAL rest = rl_fmod(x, y), whole = (x - rest) / y;
    if (rest != 0 && (rest < 0) != (y < 0)) whole -= 1;
    return whole == 0 ? rl_copysign(whole, x / y) : rl_rint(whole);
}

#undef ONE
#undef IS_DOUBLE
#undef ROUNDER
#undef HORNER
#undef REAL
#undef BITS
#undef NAME
#undef MANTISSA
#undef BIAS
#undef LN2_HIGH
#undef LN2_LOW
