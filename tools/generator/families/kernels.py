"""Kernels of many forms. Each launch must reach its own kernel, with its arguments laid out as that expects."""

from generator.fragment import Fragment

FRAGMENTS = (
    Fragment(
        "overloaded kernels",
        """
        `static |`__global__ void $kernel(double* out, int x) { *out = x + $1; }
        __global__ void $kernel(double* out, float x) { *out = x * $2; }
        template <class T> __global__ void $kernel(double* out, T* x) { *out = sizeof(T) + !x; }
        """,
        launch="$kernel<<<1, 1>>>(out, 3); $kernel<<<1, 1>>>(out + 1, 3.f); $kernel<<<1, 1>>>(out + 2, ($INT*)nullptr);",
    ),
    Fragment(
        "specialized kernel",
        """
        template <class T, int n = $3> __global__ void $kernel(double* out, T x) { *out = x + n; }
        template <> __global__ void $kernel<float, $3>(double* out, float x) { *out = x * $2; }
        template __global__ void $kernel<short, 1>(double*, short);
        """,
        launch="$kernel<<<1, 1>>>(out, $1); $kernel<<<1, 1>>>(out + 1, 2.f); $kernel<short, 1><<<1, 1>>>(out + 2, 5);",
    ),
    Fragment(
        "kernel with a pack",
        """
        template <`class|typename`... T> __global__ void $kernel(double* out, `|const `T... x) { *out = (x + ... + $1); }
        """,
        launch="$kernel<<<1, 1>>>(out); $kernel<<<1, 1>>>(out + 1, 'a', 2.5, short($2), 7LL);",
    ),
    Fragment(
        "unnamed parameters",
        """
        struct $Empty {};
        __global__ void $kernel(char, double* out, $Empty, unsigned, const $REAL x, long long, int (*)(int), int y[2] = nullptr) {
          *out = x + !y;
        }
        """,
        launch="$kernel<<<1, 1>>>('a', out, {}, 1, $1, 2, nullptr);",
    ),
    Fragment(
        "struct parameters",
        """
        struct `|alignas(16) |alignas(32) `$Options { char mode; $REAL weights[3]; bool flag; };
        struct $Handle { int value; $Handle(int x) : value(x + $4) {} };
        __global__ void $kernel(short first, `|const |const __grid_constant__ `$Options options, $Handle handle, double* __restrict__ out) {
          *out = first + options.weights[2] * 100 + options.flag + handle.value * 10000;
        }
        """,
        launch="$kernel<<<1, 1>>>($1, $Options{1, {1, 2, $2}, true}, $3, out);",
    ),
    Fragment(
        "launch by pointer",
        """
        template <int n> __global__ void $kernel(double* out, $INT x) { *out = n * 100 + x; }
        static void (*const $table[])(double*, $INT) = {$kernel<$1>, &$kernel<$2>};
        template <class K> void $start(K kernel, double* out) { kernel<<<1, 1>>>(out, 1); }
        """,
        launch="""
        $table[1]<<<1, 1>>>(out, 2);
        (*$table[0])<<<1, 1>>>(out + 1, 3);
        $start($kernel<$3>, out + 2);
        """,
    ),
    Fragment(
        "launch through the runtime",
        """
        __global__ void __launch_bounds__(`64|128, 2`) $kernel(double* out, int x) {
          extern __shared__ int $tile[];
          $tile[threadIdx.x] = x + threadIdx.x;
          __syncthreads();
          out[threadIdx.x] = $tile[1 - threadIdx.x];
        }
        """,
        launch="""
        int x = $1;
        void* arguments[] = {&out, &x};
        cudaFuncSetAttribute($kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, 1024);
        cudaLaunchKernel((const void*)$kernel, dim3(1), dim3(2), arguments, 64, nullptr);
        cudaFuncAttributes attributes{};
        cudaFuncGetAttributes(&attributes, $kernel);
        double bound = attributes.maxThreadsPerBlock;
        cudaMemcpy(out + 2, &bound, sizeof(bound), cudaMemcpyHostToDevice);
        """,
    ),
    Fragment(
        "launch configuration",
        """
        __global__ void $kernel(double* out, int x) {
          if (!(threadIdx.x + threadIdx.y + blockIdx.x)) *out = gridDim.x * 1000 + blockDim.y * 100 + x;
        }
        template <int a, int b> struct $Shape { static constexpr int value = a + b; };
        """,
        launch="""
        int n = 1;
        if (n) $kernel `<<<|<< <` $Shape<1, 2>::value, dim3(1, 8 >> 1), 0, cudaStreamPerThread `>>>|>> >` (out, n++); else return;
        for (int i = 1; i < 3; i++) $kernel<<<n > 1 ? 2 : 1, dim3{2, 3}>>>(out + i, i), n++;
        """,
    ),
    Fragment(
        "kernel from a macro",
        """
        #define $KERNEL(name, op) template <class T> __global__ void name##_kernel(double* out, T a, T b) { *out = a op b; }
        $KERNEL($add, +)
        $KERNEL($times, *)
        #define $LAUNCH(name, ...) name##_kernel<$INT><<<1, 1>>>(__VA_ARGS__)
        """,
        launch="$LAUNCH($add, out, $1, $2); $LAUNCH($times, out + 1, $1, 2);",
    ),
    Fragment(
        "kernel over local types",
        """
        namespace { struct $Double { __device__ int operator()(int x) const { return 2 * x; } }; enum class $Mode { a, b }; }
        template <class F, $Mode mode, template <class...> class Trait, auto n>
        `static |`__global__ void $kernel(double* out, F f) { *out = f(n) + int(mode) + Trait<F>::value; }
        """,
        launch="$kernel<$Double, $Mode::b, std::is_empty, $1><<<1, 1>>>(out, {});",
    ),
    Fragment(
        "kernel chosen by SFINAE",
        """
        template <class T, std::enable_if_t<std::is_integral<T>::value, int> = 0>
        __global__ void $kernel(double* out, T) { *out = $1; }
        template <class T> __global__ std::enable_if_t<!std::is_integral<T>::value> $kernel(double* out, T) { *out = $2; }
        """,
        launch="$kernel<<<1, 1>>>(out, $INT(1)); $kernel<<<1, 1>>>(out + 1, $REAL(1));",
    ),
    Fragment(
        "kernel declared before its definition",
        """
        namespace $inner { __global__ void $kernel(double*, int = $1); }
        struct $Secret { friend __global__ void $inner::$kernel(double*, int); private: static constexpr int value = $2; };
        inline void $start(double* out) { $inner::$kernel<<<1, 1>>>(out); }
        `__global__ void|void __global__` $inner::$kernel(double* out, int x) { *out = x * 100 + $Secret::value; }
        """,
        launch="$start(out);",
    ),
    Fragment(
        "launch from a generic lambda",
        """
        template <class T, bool flag> __global__ void $kernel(double* out) { *out = sizeof(T) * $1 + flag; }
        template <class F> void $dispatch(bool flag, F f) { flag ? f(std::true_type()) : f(std::false_type()); }
        struct $Runner { template <class T> void run(double* out) {
          $dispatch(out != nullptr, [&](auto flag) { $kernel<T, decltype(flag)::value><<<1, 1>>>(out); });
        } };
        """,
        launch="$Runner().run<$REAL>(out);",
    ),
    Fragment(
        "kernel of another file",
        """
        __global__ void $kernel(double* out, int x);
        namespace { template <class T> __global__ void $twin(T* out) { *out = $2; } }
        void $elsewhere(double* out);
        """,
        other_file="""
        __global__ void $kernel(double* out, int x) { *out = x * 2; }
        namespace { template <class T> __global__ void $twin(T* out) { *out = $3; } }
        void $elsewhere(double* out) { $twin<<<1, 1>>>(out); }
        """,
        launch="$kernel<<<1, 1>>>(out, $1); $twin<<<1, 1>>>(out + 1); $elsewhere(out + 2);",
        is_global=True,
    ),
    Fragment(
        "warp sum",
        """
        __device__ __noinline__ int $lane() { int id; asm volatile("mov.u32 %0, %%laneid;" : "=r"(id)); return id; }
        __global__ void $kernel(double* out) {
          $REAL value = sinf($lane() * $1) + 0.1234567891;
          for (int step = 16; step; step /= 2) value += __shfl_xor_sync(~0u, value, step);
          out[threadIdx.x] = value;
        }
        """,
        launch="$kernel<<<1, 32>>>(out);",
    ),
)
