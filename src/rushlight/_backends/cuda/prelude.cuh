// What generated kernels may use. It includes no header, so NVRTC needs no toolkit beside it.
typedef signed char int8_t;
typedef unsigned char uint8_t;
typedef short int16_t;
typedef unsigned short uint16_t;
typedef int int32_t;
typedef unsigned int uint32_t;
typedef long long int64_t;
typedef unsigned long long uint64_t;

#define RL_INLINE __device__ __forceinline__
#define RL_INFINITY __uint_as_float(0x7f800000u)

// Kernels and their words. See launches.py.

#define RL_KERNEL(threads, resident) \
    extern "C" __global__ void __launch_bounds__(threads, resident) RL_NAME
#if __CUDA_ARCH__ >= 700
#define RL_CONSTANT __grid_constant__  // so that pointing into the parameter does not copy it
#else
#define RL_CONSTANT
#endif
#ifndef RL_STATIC  // an emulator has its own
#define RL_STATIC(name, count) __shared__ int64_t name[count]
#define RL_ASSUME(fact) __builtin_assume(fact)
#define RL_UNORDERED RL_INLINE  // threads may do this to one place at once
#endif

extern __shared__ __align__(16) char rl_shared[];
template <int N> struct alignas(16) rl_words { int64_t w[N]; };

// From 2^48 on, a word names a slot of the table and an offset, so a graph can run on other tensors.
RL_INLINE int64_t rl_resolved(int64_t table, int64_t word) {
    return word >> 48 > 0 ? ((int64_t *)table)[(word >> 48) - 1] + (word & 0xffffffffffffLL) : word;
}

// With no table, a word is an address, or if negative a place in the parameter itself.
#define RL_BY_VALUE(word) \
    (a.w[0] ? (char *)rl_resolved(a.w[0], word) : word < 0 ? (char *)&a + ~word : (char *)word)

// An entry has a part's first block, its blocks, its kind, and the place and number of its words.
RL_INLINE void rl_enter(int64_t *entry, int64_t table, const int64_t *directory, int parts) {
    for (int part = threadIdx.x; part < parts; part += blockDim.x) {
        int64_t found[5];
        for (int at = 0; at < 5; at++) found[at] = directory[5 * part + at];
        if ((uint64_t)(blockIdx.x - found[0]) < found[1])
            for (int at = 0; at < 5; at++) entry[at] = found[at];
    }
    __syncthreads();
    for (int at = threadIdx.x; at < entry[4]; at += blockDim.x)
        entry[5 + at] = rl_resolved(table, directory[entry[3] + at]);
    __syncthreads();
}

// A region's sums over rows lie at the start of shared memory.
RL_INLINE void rl_clear(int bytes) {
    for (int at = threadIdx.x; at < bytes / 4; at += blockDim.x) ((int32_t *)rl_shared)[at] = 0;
    __syncthreads();
}
RL_INLINE void rl_flush(char *partials, int bytes) {
    for (int at = threadIdx.x; at < bytes / 4; at += blockDim.x)
        ((int32_t *)partials)[at] = ((int32_t *)rl_shared)[at];
}

// The value of the lane whose number differs by these bits. The whole warp must ask.
template <class T> RL_INLINE T rl_shuffled(T x, int bits) {
    uint32_t parts[(sizeof(T) + 3) / 4] = {};
    memcpy(parts, &x, sizeof(T));
    for (uint32_t &part : parts) part = __shfl_xor_sync(~0u, part, bits);
    memcpy(&x, parts, sizeof(T));
    return x;
}

// Functions of real numbers

#define RL_UNARY(name) \
    RL_INLINE float rl_##name(float x) { return name##f(x); } \
    RL_INLINE double rl_##name(double x) { return name(x); }
#define RL_BINARY(name) \
    RL_INLINE float rl_##name(float x, float y) { return name##f(x, y); } \
    RL_INLINE double rl_##name(double x, double y) { return name(x, y); }

RL_UNARY(acos) RL_UNARY(acosh) RL_UNARY(asin) RL_UNARY(asinh) RL_UNARY(atan) RL_UNARY(atanh)
RL_UNARY(ceil) RL_UNARY(cos) RL_UNARY(cosh) RL_UNARY(erf) RL_UNARY(erfc) RL_UNARY(exp)
RL_UNARY(exp2) RL_UNARY(expm1) RL_UNARY(floor) RL_UNARY(log) RL_UNARY(log10) RL_UNARY(log1p)
RL_UNARY(log2) RL_UNARY(rint) RL_UNARY(sin) RL_UNARY(sinh) RL_UNARY(sqrt) RL_UNARY(tan)
RL_UNARY(tanh) RL_UNARY(trunc) RL_UNARY(lgamma)
RL_BINARY(atan2) RL_BINARY(copysign) RL_BINARY(fmod) RL_BINARY(hypot) RL_BINARY(pow)

#define rl_max(a, b) (((a) > (b)) | ((a) != (a)) ? (a) : (b))
#define rl_min(a, b) (((a) < (b)) | ((a) != (a)) ? (a) : (b))
#define RL_SHIFTS_OUT(x, by) ((uint64_t)(by) >= 8 * sizeof(x))
#define rl_shift_left(x, by) (RL_SHIFTS_OUT(x, by) ? 0 : (uint64_t)(x) << (by))
#define rl_shift_right(x, by) (RL_SHIFTS_OUT(x, by) ? -((x) < 0) : (x) >> (by))

template <class T> RL_INLINE T rl_abs(T x) { return x < 0 ? (T)(0 - (uint64_t)x) : x; }
RL_INLINE float rl_abs(float x) { return fabsf(x); }
RL_INLINE double rl_abs(double x) { return fabs(x); }

template <class T> RL_INLINE T rl_multiply_add(T x, T y, T z) { return x * y + z; }
RL_INLINE float rl_multiply_add(float x, float y, float z) { return fmaf(x, y, z); }
RL_INLINE double rl_multiply_add(double x, double y, double z) { return fma(x, y, z); }

template <class T> RL_INLINE T rl_lerp(T x, T y, T weight) {
    return rl_abs(weight) < 0.5f ? x + weight * (y - x) : y - (y - x) * (1 - weight);
}

template <class T> RL_INLINE T rl_remainder(T x, T y) {
    T rest = rl_fmod(x, y);
    return rest == 0 ? rl_copysign(rest, y) : (rest < 0) != (y < 0) ? rest + y : rest;
}

template <class T> RL_INLINE T rl_floor_divide(T x, T y) {
    if (y == 0) return x / y;
    T rest = rl_fmod(x, y), whole = (x - rest) / y;
    if (rest != 0 && (rest < 0) != (y < 0)) whole -= 1;
    return whole == 0 ? rl_copysign(whole, x / y) : rl_rint(whole);
}

// Functions of integers. A check reports division by zero.

RL_INLINE int64_t rl_quotient(int64_t x, int64_t y) {
    return y == -1 ? (int64_t)(0 - (uint64_t)x) : y ? x / y : 0;
}
RL_INLINE int64_t rl_rest(int64_t x, int64_t y) { return y == -1 || !y ? 0 : x % y; }
RL_INLINE bool rl_rounds_up(int64_t x, int64_t y) { return rl_rest(x, y) && (x < 0) != (y < 0); }

RL_INLINE int64_t rl_whole_power(int64_t x, int64_t y) {
    if (y < 0) return x == 1 || x == -1 ? (y & 1 ? x : 1) : 0;
    uint64_t power = 1, square = x;
    for (; y; y >>= 1, square *= square)
        if (y & 1) power *= square;
    return power;
}

// Half precision is only stored. Both conversions round to the nearest even number.

struct rl_float16 { uint16_t bits; };
struct rl_bfloat16 { uint16_t bits; };

RL_INLINE float rl_widened(rl_bfloat16 x) { return __uint_as_float((uint32_t)x.bits << 16); }

RL_INLINE float rl_widened(rl_float16 x) {
    uint32_t size = x.bits & 0x7fff, sign = (uint32_t)(x.bits & 0x8000) << 16;
    if (size < 0x400) return __uint_as_float(sign | __float_as_uint(size * 5.9604644775390625e-8f));
    return __uint_as_float(sign | ((size << 13) + (size >= 0x7c00 ? 0x70000000 : 0x38000000)));
}

RL_INLINE rl_bfloat16 rl_to_bfloat16(float x) {
    uint32_t bits = __float_as_uint(x);
    return {(uint16_t)(x != x ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16)};
}

RL_INLINE rl_float16 rl_to_float16(float x) {
    uint32_t bits = __float_as_uint(x), size = bits & 0x7fffffff;
    if (size >= 0x477ff000) size = x != x ? 0x7e00 : 0x7c00;
    else if (size < 0x38800000) size = (uint32_t)rintf(fabsf(x) * 16777216.0f);
    else size = (size - 0x38000000 + 0xfff + (size >> 13 & 1)) >> 13;
    return {(uint16_t)((bits >> 16 & 0x8000) | size)};
}

// Complex numbers have arithmetic here, and take their other functions from CuPy.

template <class T> struct alignas(2 * sizeof(T)) rl_complex {  // so that it is stored in one piece
    T re, im;
    RL_INLINE rl_complex(T re = 0, T im = 0) : re(re), im(im) {}
    template <class U> RL_INLINE rl_complex(rl_complex<U> z) : re(z.re), im(z.im) {}
    typedef rl_complex Z;
    friend RL_INLINE Z operator-(Z x) { return Z(-x.re, -x.im); }
    friend RL_INLINE Z operator+(Z x, Z y) { return Z(x.re + y.re, x.im + y.im); }
    friend RL_INLINE Z operator-(Z x, Z y) { return Z(x.re - y.re, x.im - y.im); }
    friend RL_INLINE bool operator==(Z x, Z y) { return x.re == y.re && x.im == y.im; }
    friend RL_INLINE bool operator!=(Z x, Z y) { return !(x == y); }
    friend RL_INLINE Z operator*(Z x, Z y) {
        return Z(x.re * y.re - x.im * y.im, x.re * y.im + x.im * y.re);
    }
    // Smith's method, which squares nothing and so does not overflow early.
    friend RL_INLINE Z operator/(Z x, Z y) {
        if (y == 0) return Z(x.re / rl_abs(y.re), x.im / rl_abs(y.re));
        if (rl_abs(y.re) < rl_abs(y.im)) x = Z(x.im, -x.re), y = Z(y.im, -y.re);
        T ratio = y.im / y.re, scale = y.re + y.im * ratio;
        return Z((x.re + x.im * ratio) / scale, (x.im - x.re * ratio) / scale);
    }
};

template <class T> RL_INLINE T rl_real(rl_complex<T> z) { return z.re; }
template <class T> RL_INLINE T rl_imaginary(rl_complex<T> z) { return z.im; }
template <class T> RL_INLINE rl_complex<T> rl_pair(T re, T im) { return {re, im}; }
template <class T> RL_INLINE T rl_abs(rl_complex<T> z) { return rl_hypot(z.re, z.im); }
template <class T> RL_INLINE rl_complex<T> rl_conjugate(rl_complex<T> z) { return {z.re, -z.im}; }

// Places to which several threads write

template <class T> RL_UNORDERED void rl_put(T *place, T x) { *place = x; }
RL_INLINE void rl_add_to(float *total, float x) { atomicAdd(total, x); }
RL_INLINE void rl_add_to(double *total, double x) { atomicAdd(total, x); }
RL_INLINE void rl_add_to(int32_t *total, int32_t x) { atomicAdd(total, x); }
RL_INLINE void rl_add_to(int64_t *total, int64_t x) { atomicAdd((uint64_t *)total, (uint64_t)x); }
RL_UNORDERED void rl_add_to(bool *total, bool x) { if (x) *total = true; }
template <class T> RL_INLINE void rl_add_to(rl_complex<T> *total, rl_complex<T> x) {
    rl_add_to(&total->re, x.re);
    rl_add_to(&total->im, x.im);
}

// Random numbers: Philox4x32-10 (Salmon et al., 2011), which makes 128 bits of a key and a position.

struct rl_noise { uint64_t first, second; };

RL_INLINE rl_noise rl_philox(uint64_t key, uint64_t position) {
    uint32_t a = position, b = position >> 32, c = 0, d = 0, low = key, high = key >> 32;
    for (int round = 0; round < 10; round++, low += 0x9e3779b9u, high += 0xbb67ae85u) {
        uint64_t left = (uint64_t)0xd2511f53u * a, right = (uint64_t)0xcd9e8d57u * c;
        a = (uint32_t)(right >> 32) ^ b ^ low, b = right;
        c = (uint32_t)(left >> 32) ^ d ^ high, d = left;
    }
    return {(uint64_t)b << 32 | a, (uint64_t)d << 32 | c};
}

RL_INLINE uint64_t rl_bits(rl_noise noise) { return noise.first; }
// In [0, 1), with as many digits as the type of `like` has.
RL_INLINE float rl_unit(uint64_t bits, float like) { return (bits >> 40) * 5.9604644775390625e-8f; }
RL_INLINE double rl_unit(uint64_t bits, double like) { return (bits >> 11) * 1.1102230246251565e-16; }

template <class T> RL_INLINE T rl_normal(rl_noise noise, T mean, T deviation) {
    T radius = rl_sqrt(-2 * rl_log(1 - rl_unit(noise.first, mean)));
    return radius * rl_cos((T)6.283185307179586 * rl_unit(noise.second, mean)) * deviation + mean;
}
