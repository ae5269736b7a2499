// What CUDA gives a kernel, for a C++ compiler. The threads of a launch run one after another.
#define __device__
#define __global__
#define __forceinline__ inline

static struct { unsigned x; } blockIdx, blockDim, threadIdx;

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
template <class T> void atomicAdd(T *total, T x) { *total += x; }

// Last to first, so that a kernel which counts on the order of its threads gives wrong results.
template <class Words>
void launch(void (*kernel)(Words), unsigned blocks, unsigned threads, const void *words) {
    blockDim.x = threads;
    for (blockIdx.x = blocks; blockIdx.x-- > 0;)
        for (threadIdx.x = threads; threadIdx.x-- > 0;) kernel(*(const Words *)words);
}
