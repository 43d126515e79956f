"""Code that builds as it is written, and resembles what a repair looks for. Each name starts with that of the rule."""

from generator.fragment import Fragment

FRAGMENTS = (
    Fragment(
        "standard: accumulate by reference",
        """
        inline int $gather() {
          std::vector<int> items($1, 1);
          auto add = [](std::vector<int>& seen, int x) { seen.push_back(x); return seen; };
          return std::accumulate(items.begin(), items.end(), std::vector<int>{}, add).size();
        }
        """,
        host="$gather()",
        includes=("numeric", "vector"),
        standard=17,
    ),
    Fragment("standard: its number", "constexpr long $year = __cplusplus;", both="$year"),
    Fragment(
        "string_abi: the size of a string",
        "constexpr int $abi = _GLIBCXX_USE_CXX11_ABI;",
        host="sizeof(std::string) * 10 + $abi",
        includes=("string",),
    ),
    Fragment(
        "moved_headers: asked for by a macro",
        """
        #define $HEADER <`THC/THC.h|TH/TH.h|ATen/Type.h|c10/Half.h`>
        #if __has_include($HEADER)
        constexpr int $old = $1;
        #else
        constexpr int $old = $2;
        #endif
        #if $1 > 1000
        #include <THC/THC.h>
        #include <ATen/Type.h>
        #endif
        """,
        both="$old",
    ),
    Fragment(
        "moved_headers: the project's own",
        '#include "THC/THC$file.h"',
        headers={"THC/THC$file.h": "constexpr int $own = $1;"},
        both="$own",
    ),
    Fragment(
        "submodules: an optional one",
        """
        #if __has_include("vendor/tiles/tiles.h")
        #include "vendor/tiles/tiles.h"
        #else
        constexpr int $fallback = $1;
        #endif
        """,
        headers={".gitmodules": '[submodule "tiles"]\n\tpath = vendor/tiles'},
        both="$fallback",
    ),
    Fragment(
        "old_macros: a fallback",
        """
        #if defined(AT_CHECK) + defined(CHECK_EQ) + defined(CUDA_ALWAYS_ASSERT)
        inline int $checked(int x) { AT_CHECK(x, "x"); return $1; }
        #else
        inline int $checked(int x) { return $2; }
        #endif
        """,
        host="$checked(1)",
    ),
    Fragment(
        "old_macros: a pasted function",
        """
        #define $DEFINE(kind) inline int DCHECK_##kind(int a, int b) { return a * 100 + b; }
        $DEFINE(GT)
        inline int $use() { int n = 0; DCHECK_GT(++n, $1); return n; }
        """,
        host="$use()",
        is_exclusive=True,
    ),
    Fragment(
        "dispatch_type: its own dispatch",
        """
        struct $Array { int type() const { return $1; } int scalar_type() const { return $2; } };
        #define AT_DISPATCH_$KINDS(type, name, ...) ((type) * 100 + __VA_ARGS__())
        """,
        host='AT_DISPATCH_$KINDS($Array().type(), "f", [] { return 1; })',
    ),
    Fragment(
        "thc: pasted helpers",
        """
        #define $HELPER(name, body) $HD long THC##name(long a, long b) { return body; }
        $HELPER(CeilDiv, a * 100 + b)
        $HELPER(RoundUp, a - b)
        """,
        both="THCCeilDiv($1, $2) + THCRoundUp($3, 1)",
        is_exclusive=True,
    ),
    Fragment(
        "thc: its own state",
        """
        namespace $port { using THCState = int; THCState $value = $1; THCState* state = &$value; }
        namespace $port { inline int $read() { extern THCState* state; return state ? *state : -1; } }
        """,
        host="$port::$read()",
    ),
    Fragment(
        "torch_names: its own namespace at",
        """
        namespace $mine { namespace at { struct IntList { char bytes[$1]; }; inline int prod_intlist(int x) { return x + $2; } }
        inline int $use() { return sizeof(at::IntList) * 100 + at::prod_intlist(1); } }
        """,
        host="$mine::$use()",
    ),
    Fragment(
        "torch_calls: its own methods",
        """
        #define $METHOD(kind, n) int toC##kind() const { return n; }
        struct $Kind { int elementSizeInBytes() const { return $4; } };
        struct $Array { $METHOD(Float, $1) int argsort(int) const { return $2; } int argsort(long) const { return $3; }
          $Kind type() const { return {}; } int toType($Kind) const { return 1; } int type_as($Array) const { return 2; } };
        inline int $use($Array x) { return x.toCFloat() + x.argsort(0) * 100 + x.type().elementSizeInBytes() + x.toType(x.type()); }
        """,
        host="$use({})",
    ),
    Fragment(
        "byte_masks: its own tensors",
        """
        namespace $mine { namespace at { enum $Type { kByte = $1, kBool = $2 }; inline int zeros(int, $Type type) { return type; } }
        struct $Array { int seen; void masked_fill_(int mask, int) { seen = mask; } };
        inline int $use() { $Array x; auto mask = at::zeros(1, at::kByte); x.masked_fill_(mask, 0); return x.seen; } }
        """,
        host="$mine::$use()",
    ),
    Fragment(
        "cccl: its own functors",
        """
        #define $FUNCTOR(a, b, op) struct a##b { $HD int operator()(int x, int y) const { return x op y; } };
        namespace $mine { namespace cub { $FUNCTOR(S, um, -) $FUNCTOR(M, ax, *) }
        $HD int $use() { return cub::Sum()($1, 1) * 1000 + cub::Max()($2, 2); } }
        #ifdef CUB_MAX
        constexpr int $larger = CUB_MAX(1, 2);
        #else
        constexpr int $larger = 0;
        #endif
        """,
        both="$mine::$use() + $larger",
    ),
    Fragment(
        "cuda_runtime: its own clockRate",
        """
        struct $Cpu { int clockRate, computeMode; int cudaThreadSynchronize() const { return $2; } };
        __host__ __device__ inline int $major() { cudaDeviceProp prop; prop.major = 1; return prop.major; }
        template <class T> int $rate(T prop) { return prop.clockRate * 100 + prop.cudaThreadSynchronize(); }
        """,
        host="$rate($Cpu{$1, 0}) + $major()",
    ),
    Fragment(
        "textures: its own class",
        """
        namespace $mine {
        #define $CLASS(a, b) template <class T, int n = 1> struct a##b { T texel; };
        $CLASS(tex, ture)
        __device__ texture<float, 1> $image = {$1};
        __device__ inline float tex1Dfetch(texture<float, 1> t, int i) { return t.texel + i; }
        __device__ inline float $read() { return tex1Dfetch($image, $2); }
        }
        """,
        device="$mine::$read()",
    ),
    Fragment(
        "warp: its own votes",
        """
        namespace $mine {
        #define $VOTE(name, n) __device__ inline int __##name(int x) { return x * n; }
        $VOTE(any, $1) $VOTE(ballot, $2)
        struct $Lanes { __device__ int __shfl(int x, int lane) const { return x - lane; }
          __device__ int run() const { return __shfl($3, 1); } };
        __device__ inline int $use() { return __any(2) + __ballot(100) + $Lanes().run(); }
        }
        """,
        device="$mine::$use()",
    ),
    Fragment(
        "template_stubs: declared in one file, defined in both",
        """
        template <int n> __global__ void $kernel(double* out);
        void $elsewhere(double* out);
        #define $DEFINE(name) template <int n> __global__ void name(double* out) { *out = n; }
        $DEFINE($kernel)
        """,
        other_file="""
        template <int n> __global__ void $kernel(double* out) { *out = n; }
        void $elsewhere(double* out) { $kernel<$2><<<1, 1>>>(out); }
        """,
        launch="$kernel<$1><<<1, 1>>>(out); $elsewhere(out + 1);",
        is_global=True,
    ),
    Fragment(
        "missing_includes: a fallback",
        """
        #ifdef DBL_EPSILON
        constexpr double $tiny = DBL_EPSILON;
        #else
        constexpr double $tiny = $1;
        #endif
        namespace $mine { namespace thrust { $HD int sort(int x) { return x + $2; } } $HD int $use() { return thrust::sort(1); } }
        """,
        both="$tiny + $mine::$use()",
    ),
    Fragment(
        "collisions: a guarded lerp",
        """
        #if __cplusplus < 202002L
        $HD float lerp(float a, float b, float t) { return a + t * (b - a); }
        #else
        using std::lerp;
        #endif
        """,
        host="lerp(0.f, $1.f, 0.5f)",
        includes=("math.h", "cmath"),
        is_global=True,
        is_exclusive=True,
    ),
    Fragment(
        "collisions: an atomicAdd for old GPUs",
        """
        #define $OLD(arch) (arch < 600)
        #if defined(__CUDA_ARCH__) && $OLD(__CUDA_ARCH__)
        __device__ double atomicAdd(double* a, double b) { return *a; }
        #endif
        namespace $mine { __device__ inline double atomicAdd(double* a, double b) { return *a = b * $2; } }
        __global__ void $kernel(double* out) { atomicAdd(out, $1.0); $mine::atomicAdd(out + 1, 1); }
        """,
        launch="$kernel<<<1, 1>>>(out);",
    ),
    Fragment(
        "collisions: gcd and byte",
        """
        template <class T> T gcd(T a, T b) { return a + b; }
        namespace $mine { typedef unsigned short byte; inline int $size() { return sizeof(byte); } }
        #define $TEXT(x) #x
        inline int $use() { using namespace std; return gcd(12L, 18) * 100 + sizeof($TEXT(byte)) + $mine::$size(); }
        """,
        host="$use()",
        includes=("numeric",),
        is_global=True,
        is_exclusive=True,
    ),
    Fragment(
        "language: a counter named like a bool",
        """
        inline bool $test(int x) { bool $LOCAL = x % 3; return $LOCAL; }
        inline int $count() {
          `int total = 0, $LOCAL = 0|int total = 0; decltype(total) $LOCAL = 0|int total(0), $LOCAL(0)`;
          for (int x = 0; x < $1 + 4; x++) { total++; if ($test(x)) `$LOCAL++|++$LOCAL`; }
          return $LOCAL * 100 + total;
        }
        """,
        host="$count()",
    ),
    Fragment(
        "language: old words in a string",
        """
        #define $TEXT(...) #__VA_ARGS__
        constexpr int $length = sizeof($TEXT(register int x; void f() throw(int); int concept = 1; std::allocator<int>::pointer p;));
        """,
        both="$length",
    ),
    Fragment(
        "language: a throw statement",
        """
        #define $WHEN(x) if (x)
        inline int $thrown(int x) { try { $WHEN(x) throw (x); } catch (int caught) { return caught; } return 0; }
        """,
        host="$thrown($1)",
    ),
    Fragment(
        "language: a defaulted constructor",
        """
        struct $Point { $Point() = default; int x, y; };
        #define $UNUSED(...) 0
        """,
        both="std::is_aggregate<$Point>::value * 100 + $UNUSED($Point{1, 2})",
    ),
    Fragment(
        "language: a UTF-8 literal",
        """
        struct $Sink { int operator<<(const char*) const { return $1; } int operator<<(const void*) const { return $2; } };
        """,
        host='$Sink() << u8"x"',
    ),
    Fragment(
        "missing_return: another way out",
        """
        #define $GIVE(x) ret##urn x
        [[noreturn]] inline void $fail(int x) { throw x; }
        inline int $gives() { $GIVE($1); }
        inline int $fails() { $fail($2); }
        inline int $use() { try { return $fails(); } catch (int x) { return x * 100 + $gives(); } }
        """,
        host="$use()",
    ),
    Fragment(
        "windows: long, near and and",
        "$HD long $wide(long near, long far) { return near and far ? near * 4000000000L + far : sizeof(long); }",
        both="$wide($1, $2)",
    ),
)
