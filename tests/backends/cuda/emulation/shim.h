// What CUDA gives a kernel, for a C++ compiler. runtime.cpp has the threads.
#define __device__
#define __global__
#define __shared__ "C"
#define __forceinline__ inline
#define __noinline__
#define __align__(bytes)
#define __launch_bounds__(...)
#define memcpy __builtin_memcpy
#define RL_ASSUME(fact)
#define RL_UNORDERED __attribute__((no_sanitize_thread)) inline
// A block's static array follows its other shared memory, where the launch leaves room for it.
#define RL_STATIC(name, count) int64_t *name = (int64_t *)rl_static(8 * (count))

struct Index { unsigned x; };
extern "C" const Index blockIdx, blockDim, gridDim, threadIdx;
extern "C" char *rl_static(unsigned bytes);
extern "C" void __syncthreads();
extern "C" unsigned __shfl_xor_sync(unsigned mask, unsigned value, int bits);

#define UNARY(name) extern "C" float name##f(float); extern "C" double name(double);
#define BINARY(name) extern "C" float name##f(float, float); extern "C" double name(double, double);
UNARY(acos) UNARY(acosh) UNARY(asin) UNARY(asinh) UNARY(atan) UNARY(atanh) UNARY(ceil) UNARY(cos)
UNARY(cosh) UNARY(erf) UNARY(erfc) UNARY(exp) UNARY(exp2) UNARY(expm1) UNARY(fabs) UNARY(floor)
UNARY(log) UNARY(log10) UNARY(log1p) UNARY(log2) UNARY(rint) UNARY(sin) UNARY(sinh) UNARY(sqrt)
UNARY(tan) UNARY(tanh) UNARY(trunc) UNARY(lgamma)
BINARY(atan2) BINARY(copysign) BINARY(fmod) BINARY(hypot) BINARY(pow)
extern "C" float fmaf(float, float, float);
extern "C" double fma(double, double, double);

inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
template <class T> RL_UNORDERED void atomicAdd(T *total, T x) { *total += x; }
template <class Words> RL_UNORDERED void call(void (*kernel)(Words), const void *words) {
    kernel(*(const Words *)words);
}
