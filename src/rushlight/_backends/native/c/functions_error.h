/* The error function and its complement. Part of functions_of_real.h. */

/* erfc |x|. The square is never rounded before it is reduced, which keeps the tail accurate.
   The power of 2 starts 2^64 too large, so that only the last product can underflow. */
RL_INLINE REAL NAME(erfc_of_size)(REAL x) {
    REAL size = NAME(at_most)(ABS(x), BY_TYPE(10.1, 27.3)), rounder = ROUNDER + (BIAS + 64);
    REAL shifted = FMA(size * size, -LOG2_E, rounder), n = shifted - rounder;
    REAL r = FMA(n, -LN2_LOW, FMA(-size, size, n * -LN2_HIGH));
    REAL factor = (REAL)0.5641895835477563 * (REAL)0x1p-64; /* 1 / sqrt(pi) */
    REAL decay = FMA(FMA(SERIES(EXP, r), r, 1), r * factor, factor);
    REAL q = SERIES(ERFC_Q, size), below = FMA(size, q, SERIES(ERFC_P, size));
    return q / below * decay * NAME(real)(NAME(bits)(shifted) << MANTISSA);
}

RL_INLINE REAL NAME(erfc)(REAL x) {
    REAL tail = NAME(erfc_of_size)(x);
    return x < 0 ? 2 - tail : tail;
}

RL_INLINE REAL NAME(erf)(REAL x) {
    REAL near = FMA(SERIES(ERF, x * x), x, x), far = COPYSIGN(1 - NAME(erfc_of_size)(x), x);
    return ABS(x) < 1 ? near : far;
}
