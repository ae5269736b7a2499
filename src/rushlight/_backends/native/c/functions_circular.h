/* The trigonometric functions and their inverses. Part of functions_of_real.h. */

#define HALF_PI ((REAL)1.5707963267948966)
#define HALF_PI_LOW BY_TYPE(-0x1.777a5cp-25, 0x1.1a62633145c07p-54)

/* Writes |x| as n pi / 2 + r with |r| little more than pi / 4. Returns r, and n in the low bits.
   A large x needs only those digits of 1 / pi that add less than whole turns, so every x takes
   the same few products. Each is exact where it cancels what came before. */
#if MANTISSA == 23
RL_INLINE float NAME(reduce_to_quadrant)(float x, BITS *n) {
    double size = ABS(x), high = RL_QUARTERS_HIGH_50, low = RL_QUARTERS_LOW_50;
    if (size >= 0x1p50) high = RL_QUARTERS_HIGH_76, low = RL_QUARTERS_LOW_76;
    if (size >= 0x1p76) high = RL_QUARTERS_HIGH_102, low = RL_QUARTERS_LOW_102;
    if (size >= 0x1p102) high = RL_QUARTERS_HIGH_128, low = RL_QUARTERS_LOW_128;
    double shifted = __builtin_fma(size, high, 0x3p51);
    *n = (union { double real; uint64_t bits; }){shifted}.bits;
    double rest = __builtin_fma(size, low, __builtin_fma(size, high, 0x3p51 - shifted));
    return rest * 1.5707963267948966;
}
#else
RL_INLINE double NAME(reduce_to_quadrant)(double x, BITS *n) {
    /* Masks, not conditions: GCC cannot always vectorise a load that it has put in a branch. */
    BITS bits = NAME(bits)(ABS(x)), from_two = -(bits >> 62), row = bits >> 57 & 31 & from_two;
    double size = ABS(x) * NAME(real)((BIAS - 32 * row) << MANTISSA);
    double first = rl_turns[4 * row], second = rl_turns[4 * row + 1];
    double third = rl_turns[4 * row + 2], fourth = rl_turns[4 * row + 3];
    double head = FMA(size, first, -__builtin_rint(size * first)), middle = size * second;
    double shifted = head + middle + ROUNDER / 4;
    *n = NAME(bits)(shifted);
    double rough = head - (shifted - ROUNDER / 4) + middle, lost = FMA(size, second, -middle);
    double nearer = rough + lost, tail = size * third, turns = nearer + tail;
    double low = (rough - nearer + lost) + (nearer - turns + tail) + FMA(size, third, -tail);
    low = FMA(size, fourth, low);
    double r = FMA(turns, 4 * HALF_PI, FMA(turns, 4 * HALF_PI_LOW, low * (4 * HALF_PI)));
    BITS is_small = -((bits - NAME(bits)(0.5)) >> 63); /* as turns, the least would underflow */
    return NAME(real)((bits & is_small) | (NAME(bits)(r) & ~is_small));
}
#endif

RL_INLINE REAL NAME(reduced_sin)(REAL r) { return FMA(SERIES(SIN, r * r), r * r * r, r); }
RL_INLINE REAL NAME(reduced_cos)(REAL r) { return FMA(SERIES(COS, r * r), r * r, 1); }

/* x, negated if the top bit of `sign` is set. */
RL_INLINE REAL NAME(flipped)(REAL x, BITS sign) {
    return NAME(real)(NAME(bits)(x) ^ (sign & NAME(bits)(-0.0)));
}

/* sin(r + n pi / 2). A kernel that needs both the sine and the cosine shares all but the end. */
RL_INLINE REAL NAME(sin_in_quadrant)(REAL r, BITS n) {
    REAL sine = NAME(reduced_sin)(r), cosine = NAME(reduced_cos)(r);
    return NAME(flipped)(n & 1 ? cosine : sine, n << (8 * sizeof n - 2));
}

RL_INLINE REAL NAME(sin)(REAL x) {
    BITS n;
    REAL r = NAME(reduce_to_quadrant)(x, &n);
    return NAME(flipped)(NAME(sin_in_quadrant)(r, n), NAME(bits)(x));
}

RL_INLINE REAL NAME(cos)(REAL x) {
    BITS n;
    REAL r = NAME(reduce_to_quadrant)(x, &n);
    return NAME(sin_in_quadrant)(r, n + 1);
}

RL_INLINE REAL NAME(tan)(REAL x) {
    BITS n;
    REAL r = NAME(reduce_to_quadrant)(x, &n);
    REAL sine = NAME(reduced_sin)(r), cosine = NAME(reduced_cos)(r);
    return NAME(flipped)((n & 1 ? -cosine : sine) / (n & 1 ? sine : cosine), NAME(bits)(x));
}

RL_INLINE REAL NAME(plus_quadrants)(REAL angle, REAL n) {
    return FMA(n, HALF_PI, FMA(n, HALF_PI_LOW, angle));
}

/* asin |x| up to |x| = 1/2, and acos |x| / 2 beyond. */
RL_INLINE REAL NAME(reduced_asin)(REAL x) {
    REAL size = ABS(x), square = size > (REAL)0.5 ? (1 - size) / 2 : x * x;
    REAL root = BUILTIN(sqrt)(square), sine = size > (REAL)0.5 ? root : size;
    return FMA(SERIES(ASIN, square), square * sine, sine);
}

RL_INLINE REAL NAME(asin)(REAL x) {
    REAL angle = NAME(reduced_asin)(x);
    return COPYSIGN(ABS(x) > (REAL)0.5 ? NAME(plus_quadrants)(-2 * angle, 1) : angle, x);
}

RL_INLINE REAL NAME(acos)(REAL x) {
    REAL angle = COPYSIGN(NAME(reduced_asin)(x), x), ends = x < 0 ? (REAL)2 : 0;
    REAL far = NAME(plus_quadrants)(2 * angle, ends), near = NAME(plus_quadrants)(-angle, 1);
    return ABS(x) > (REAL)0.5 ? far : near;
}

/* For |x| <= 1. */
RL_INLINE REAL NAME(reduced_atan)(REAL x) { return FMA(SERIES(ATAN, x * x), x * x * x, x); }

RL_INLINE REAL NAME(atan)(REAL x) {
    REAL size = ABS(x), angle = NAME(reduced_atan)(NAME(at_most)(size, 1 / size));
    return COPYSIGN(size > 1 ? NAME(plus_quadrants)(-angle, 1) : angle, x);
}

RL_INLINE REAL NAME(atan2)(REAL y, REAL x) {
    REAL rise = ABS(y), run = ABS(x), slope = (rise > run ? run : rise) / (rise > run ? rise : run);
    REAL diagonal = run == 0 ? 0 : (REAL)1; /* for two zeros or two infinities */
    REAL angle = NAME(flipped)(NAME(reduced_atan)(rise == run ? diagonal : slope), NAME(bits)(x));
    REAL quadrants = rise > run ? 1 : 1 - COPYSIGN(1, x);
    return COPYSIGN(NAME(plus_quadrants)(rise > run ? -angle : angle, quadrants), y);
}
