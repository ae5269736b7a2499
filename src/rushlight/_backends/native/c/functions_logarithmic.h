/* Logarithms and inverse hyperbolic functions. Part of functions_of_real.h. */

/* Writes a positive normal x as 2^n (1 + f), with 1 + f within a factor of sqrt 2 from 1.
   Returns f, and n + BIAS as the exponent. */
RL_INLINE REAL NAME(split_normal)(REAL x, BITS *exponent) {
    BITS root_half = NAME(bits)((REAL)0.7071067811865476);
    BITS bits = NAME(bits)(x) + (BIAS * ONE - root_half);
    *exponent = bits >> MANTISSA;
    return NAME(real)((bits & (ONE - 1)) + root_half) - 1;
}

/* Not every CPU has a vector instruction that converts 64-bit integers. */
RL_INLINE REAL NAME(unbiased)(BITS exponent) {
    return NAME(real)(NAME(bits)(ROUNDER) + exponent) - (ROUNDER + BIAS);
}

/* The same for subnormal numbers too. Returns f. */
RL_INLINE REAL NAME(split)(REAL x, REAL *n) {
    BITS exponent, boost = -(BITS)(x < NAME(real)(ONE)) & MANTISSA;
    REAL f = NAME(split_normal)(x * NAME(real)((BIAS + boost) << MANTISSA), &exponent);
    *n = NAME(unbiased)(exponent - boost);
    return f;
}

/* log(1 + f) - f + extra, from log(1 + f) = 2 atanh(f / (f + 2)). */
RL_INLINE REAL NAME(log_tail)(REAL f, REAL extra) {
    REAL s = f / (f + 2), square = s * s;
    return FMA(s, FMA(SERIES(LOG, square), square, -f), extra);
}

RL_INLINE REAL NAME(joined_log)(REAL f, REAL n) {
    return FMA(n, LN2_HIGH, NAME(log_tail)(f, n * LN2_LOW) + f);
}

/* The logarithm of x in any base, given its value for a positive finite x. */
RL_INLINE REAL NAME(log_or_special)(REAL x, REAL value) {
    REAL special = x == 0 ? -RL_INFINITY : x < 0 ? NOT_A_NUMBER : x;
    return (x > 0) & (x < RL_INFINITY) ? value : special;
}

RL_INLINE REAL NAME(log)(REAL x) {
    REAL n, f = NAME(split)(x, &n);
    return NAME(log_or_special)(x, NAME(joined_log)(f, n));
}

RL_INLINE REAL NAME(log2)(REAL x) {
    REAL n, f = NAME(split)(x, &n), log2_e_low = BY_TYPE(0x1.4ae0cp-26, 0x1.777d0ffda0d24p-56);
    REAL small = FMA(NAME(log_tail)(f, 0), LOG2_E, f * log2_e_low);
    return NAME(log_or_special)(x, FMA(f, LOG2_E, small) + n);
}

RL_INLINE REAL NAME(log10)(REAL x) {
    REAL of_e = 0.4342944819032518, of_e_low = BY_TYPE(-0x1.5b235ep-27, 0x1.95355baaafad3p-57);
    REAL of_2 = 0.3010299956639812, of_2_low = BY_TYPE(-0x1.ec10cp-27, -0x1.9dc1da994fd21p-59);
    REAL n, f = NAME(split)(x, &n);
    REAL small = FMA(NAME(log_tail)(f, 0), of_e, FMA(f, of_e_low, n * of_2_low));
    return NAME(log_or_special)(x, FMA(n, of_2, FMA(f, of_e, small)));
}

/* log(2^doublings (1 + x)). The rounded sum gives only n, and f comes from x itself. */
RL_INLINE REAL NAME(scaled_log1p)(REAL x, REAL doublings) {
    BITS exponent;
    NAME(split_normal)(1 + x, &exponent);
    REAL shrink = NAME(real)((2 * BIAS + 2 - exponent) << MANTISSA) / 4;
    REAL f = FMA(x, shrink, shrink - 1);
    return NAME(log_or_special)(1 + x, NAME(joined_log)(f, NAME(unbiased)(exponent) + doublings));
}

RL_INLINE REAL NAME(log1p)(REAL x) { return COPYSIGN(NAME(scaled_log1p)(x, 0), x); }

/* Before their squares can overflow, asinh x and acosh x have become log 2x. */
RL_INLINE REAL NAME(asinh)(REAL x) {
    REAL size = ABS(x), far = 0x1p60;
    REAL growth = FMA(size, size / (1 + BUILTIN(sqrt)(FMA(x, x, 1))), size);
    return COPYSIGN(NAME(scaled_log1p)(size > far ? size : growth, size > far ? (REAL)1 : 0), x);
}

RL_INLINE REAL NAME(acosh)(REAL x) {
    REAL over = x - 1, far = 0x1p60, growth = over + BUILTIN(sqrt)(FMA(over, over, 2 * over));
    REAL value = NAME(scaled_log1p)(x > far ? x : growth, x > far ? (REAL)1 : 0);
    return x < 1 ? NOT_A_NUMBER : value;
}

RL_INLINE REAL NAME(atanh)(REAL x) {
    REAL size = ABS(x);
    return COPYSIGN(NAME(scaled_log1p)(2 * size / (1 - size), 0) / 2, x);
}
