/* Exponentials and hyperbolic functions. Part of functions_of_real.h. */

/* Beyond this, exp is 0 or infinite. */
#define EXP_LIMIT BY_TYPE(105, 750)

/* Writes x as n ln 2 + r with |r| <= ln 2 / 2. Returns r, and n + offset in the low bits. */
RL_INLINE REAL NAME(reduce_by_ln2)(REAL x, int offset, BITS *exponent) {
    REAL shifted = FMA(x, LOG2_E, ROUNDER + offset), n = shifted - (ROUNDER + offset);
    *exponent = NAME(bits)(shifted);
    return FMA(n, -LN2_LOW, FMA(n, -LN2_HIGH, x));
}

RL_INLINE REAL NAME(reduced_exp)(REAL r) { return FMA(FMA(SERIES(EXP, r), r, 1), r, 1); }

/* x 2^(exponent - 2 BIAS), in two steps, which reach both infinity and the subnormal numbers. */
RL_INLINE REAL NAME(scale)(REAL x, BITS exponent) {
    BITS half = exponent >> 1 << MANTISSA;
    return x * NAME(real)(half) * NAME(real)((exponent << MANTISSA) - half);
}

/* 2^doublings exp x, for |x| <= EXP_LIMIT. */
RL_INLINE REAL NAME(scaled_exp)(REAL x, int doublings) {
    BITS exponent;
    REAL r = NAME(reduce_by_ln2)(x, 2 * BIAS + doublings, &exponent);
    return NAME(scale)(NAME(reduced_exp)(r), exponent);
}

RL_INLINE REAL NAME(exp)(REAL x) { return NAME(scaled_exp)(NAME(within)(x, EXP_LIMIT), 0); }

RL_INLINE REAL NAME(exp2)(REAL x) {
    x = NAME(within)(x, BIAS + 60);
    REAL shifted = x + (ROUNDER + 2 * BIAS), rest = x - (shifted - (ROUNDER + 2 * BIAS));
    return NAME(scale)(NAME(reduced_exp)(rest * (LN2_HIGH + LN2_LOW)), NAME(bits)(shifted));
}

/* Half of the result is found first, since 2^n may overflow where the result does not. */
RL_INLINE REAL NAME(expm1)(REAL x) {
    BITS exponent;
    REAL clamped = NAME(at_most)(NAME(at_least)(x, -40), BY_TYPE(89, 710));
    REAL r = NAME(reduce_by_ln2)(clamped, BIAS - 1, &exponent);
    REAL half_power = NAME(real)(exponent << MANTISSA);
    REAL half = FMA(half_power, FMA(SERIES(EXP, r), r * r, r), half_power - (REAL)0.5);
    return ABS(x) < (REAL)0x1p-60 ? x : half + half;
}

/* With |x| = n ln 2 / 2 + h and c = h coth h, exp 2|x| = 2^n (c + h) / (c - h). The series of c is
   short, and its quotient merges with that of tanh. One piece of ln 2 is enough, since tanh
   flattens faster than n grows. */
RL_INLINE REAL NAME(tanh)(REAL x) {
    REAL size = NAME(at_most)(ABS(x), 20), rounder = ROUNDER + (BIAS - 1);
    REAL shifted = FMA(size, 2 * LOG2_E, rounder);
    REAL h = FMA(shifted - rounder, (LN2_HIGH + LN2_LOW) / -2, size), square = h * h;
    REAL sum = FMA(SERIES(COTH, square), square, h) + 1; /* c + h */
    REAL half_power = NAME(real)(NAME(bits)(shifted) << MANTISSA);
    REAL above = FMA(half_power - (REAL)0.5, sum, h);
    REAL below = RL_HAS_FMA ? FMA(half_power + (REAL)0.5, sum, -h) : above + (sum - 2 * h);
    return COPYSIGN(above / below, x);
}

RL_INLINE REAL NAME(cosh)(REAL x) {
    REAL half = NAME(scaled_exp)(NAME(at_most)(ABS(x), EXP_LIMIT), -1);
    return half + (REAL)0.25 / half;
}

RL_INLINE REAL NAME(sinh)(REAL x) {
    REAL size = NAME(at_most)(ABS(x), EXP_LIMIT), half = NAME(scaled_exp)(size, -1);
    REAL square = size * size, near = FMA(SERIES(SINH, square), square * size, size);
    return COPYSIGN(size < 1 ? near : half - (REAL)0.25 / half, x);
}
