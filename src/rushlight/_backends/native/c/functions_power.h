/* Powers and the hypotenuse. Part of functions_of_real.h. */

/* log x for a positive finite x, with a low part that holds a dozen more bits: a power multiplies
   the error of its logarithm by up to EXP_LIMIT. */
RL_INLINE REAL NAME(long_log)(REAL x, REAL *low) {
    REAL two_thirds = 2.0 / 3, two_thirds_low = BY_TYPE(-0x1.555556p-26, 0x1.5555555555555p-55);
    REAL n, f = NAME(split)(x, &n), inverse = 1 / (f + 2);
    REAL s = f * inverse, s_low = FMA(-s, f, f - 2 * s) * inverse;
    REAL square = s * s, cube = square * s;
    REAL cube_low = FMA(FMA(s, s, -square), s, FMA(square, s, -cube));
    REAL head = FMA(cube, two_thirds, 2 * s), rest = FMA(cube, two_thirds, 2 * s - head);
    rest = FMA(2 * s_low, FMA(square, square, square + 1), FMA(cube_low, two_thirds, rest));
    rest = FMA(cube, FMA(SERIES(LONG_LOG, square), square, two_thirds_low), rest);
    REAL sum = FMA(n, LN2_HIGH, head);
    rest += FMA(n, LN2_LOW, FMA(n, LN2_HIGH, -sum) + head);
    REAL high = sum + rest;
    *low = sum - high + rest;
    return high;
}

/* exp(x + low). Little but the last sum is rounded, so a power that the type holds is exact. */
RL_INLINE REAL NAME(long_exp)(REAL x, REAL low) {
    low = ABS(x) < EXP_LIMIT ? low : 0;
    x = NAME(within)(x, EXP_LIMIT);
    REAL shifted = FMA(x, LOG2_E, ROUNDER + 2 * BIAS), n = shifted - (ROUNDER + 2 * BIAS);
    REAL head = FMA(n, -LN2_HIGH, x), tail = FMA(n, -LN2_LOW, low), r = head + tail, line = 1 + r;
    REAL rest = FMA(SERIES(EXP, r), r * r, FMA(head - r + tail, line, 1 - line + r));
    return NAME(scale)(line + rest, NAME(bits)(shifted));
}

RL_INLINE REAL NAME(pow)(REAL x, REAL y) {
    REAL size = ABS(x), low, high = NAME(long_log)(size, &low);
    high = size == 0 ? -RL_INFINITY : high;
    high = size < RL_INFINITY ? high : size;
    /* 1 to any power is 1, and so is anything to the power 0, infinity and NaN included. */
    REAL product = (size == 1) | (y == 0) ? 0 : y * high;
    low = product == 0 ? 0 : FMA(y, low, FMA(y, high, -product));
    REAL value = NAME(long_exp)(product, low), whole = BUILTIN(rint)(y);
    REAL sign = ABS(FMA(BUILTIN(rint)(y / 2), -2, y)) == 1 ? x : 1;
    return (x < 0) & (x > -RL_INFINITY) & (whole != y) ? NOT_A_NUMBER : COPYSIGN(value, sign);
}

RL_INLINE REAL NAME(hypot)(REAL x, REAL y) {
    REAL far = BY_TYPE(0x1p40, 0x1p400), step = BY_TYPE(0x1p90, 0x1p600), size = ABS(x) + ABS(y);
    REAL scale = size > far ? 1 / step : size < 1 / far ? step : 1;
    REAL a = x * scale, b = y * scale, inverse = NAME(real)(2 * BIAS * ONE - NAME(bits)(scale));
    REAL value = BUILTIN(sqrt)(FMA(a, a, b * b)) * inverse;
    return (ABS(x) == RL_INFINITY) | (ABS(y) == RL_INFINITY) ? RL_INFINITY : value;
}
