"""Macros and pragmas: what only the preprocessor, or only one of nvcc's passes, can see."""

from generator.fragment import Fragment

FRAGMENTS = (
    Fragment(
        "pasted specialization",
        """
        template <class T> struct ${Trait}Of { static constexpr int value = $1; };
        #define $DECLARE(stem, type, n) template <> struct stem##Of<type> { static constexpr int value = n; };
        $DECLARE($Trait, $REAL, $2)
        """,
        both="${Trait}Of<$REAL>::value",
    ),
    Fragment(
        "pasted call",
        """
        $HD int ${stem}_low(`long|double`) { return $1; }
        $HD int ${stem}_low(int) { return $2; }
        constexpr int ${stem}_size = $3;
        #define $GET(part) $stem##_##part
        """,
        both="$GET(low)(1) * 100 + $GET(size)",
    ),
    Fragment(
        "list macro",
        """
        #define $EACH(X) X(short, $1) X(int, $2) X(float, $3)
        template <class T> $HD int $code(T) { return 0; }
        #define $ONE(type, n) $HD int $code(type) { return n; }
        $EACH($ONE)
        #undef $ONE
        """,
        both="$code(short(1)) * 10000 + $code(1) * 100 + $code(1.f)",
    ),
    Fragment(
        "qualifier that depends on the pass",
        """
        #ifdef __CUDA_ARCH__
        #define $CALLABLE __device__ __forceinline__
        #else
        #define $CALLABLE inline
        #endif
        struct $Grid { int w, h; $CALLABLE int cells() const { return w * h; } };
        """,
        host="$Grid{$1, $2}.cells()",
    ),
    Fragment(
        "body that depends on the pass",
        """
        $HD int $side() {
        #if `defined(__CUDA_ARCH__)|__CUDA_ARCH__ >= 500`
          return __CUDA_ARCH__ + $1;
        #elif defined(`__CUDACC__|__NVCC__|__CUDACC_VER_MAJOR__|CUDART_VERSION|__CUDA_ARCH_LIST__`)
          return $2;
        #else
          return $3;
        #endif
        }
        """,
        both="$side()",
    ),
    Fragment(
        "redefinition",
        """
        #define $SIZE $1
        constexpr int $before = $SIZE;
        inline int $unused() {
        #undef $SIZE
        #define $SIZE $2
          return 0;
        }
        """,
        both="$before * 100 + $SIZE",
    ),
    Fragment(
        "push_macro",
        """
        #define $WIDTH $1
        #pragma push_macro("$WIDTH")
        #undef $WIDTH
        #define $WIDTH $2
        constexpr int $inner = $WIDTH;
        #pragma pop_macro("$WIDTH")
        """,
        both="$inner * 100 + $WIDTH",
    ),
    Fragment(
        "braces in macros",
        """
        #define $BEGIN(name) $HD int name() {
        #define $END }
        $BEGIN($body) return $1 + sizeof("}{") + sizeof(R"x(")}__global__ <<<)x") + '}'; $END
        """,
        both="$body()",
    ),
    Fragment(
        "file that is included twice",
        """
        template <class T> struct $Size { static constexpr int value = 0; };
        #define $TYPE float
        #include "$file.inc"
        #define $TYPE short
        #define $NAME(stem) $TEXT(stem.inc)
        #define $TEXT(x) #x
        #include `$NAME($file)|"$file.inc"`
        """,
        headers={
            "$file.inc": "template <> struct $Size<$TYPE> { static constexpr int value = $1 * sizeof($TYPE); };\n#undef $TYPE"
        },
        both="$Size<float>::value * 1000 + $Size<short>::value",
    ),
    Fragment(
        "include inside a function",
        """
        $HD int $sum() {
          int total = $1;
        #include "$file.inc"
          return total;
        }
        """,
        headers={"$file.inc": "total *= $2;"},
        both="$sum()",
    ),
    Fragment(
        "line numbers",
        """
        constexpr int $start = __COUNTER__;
        inline int $skipped() { return __COUNTER__ +
          __LINE__; }
        $HD int $where() { return __LINE__ * 100 + (__COUNTER__ - $start) + sizeof(__func__); }
        $HD int $caller(int line = __builtin_LINE()) { return line; }
        """,
        both="$where() * 1000 + $caller()",
    ),
    Fragment(
        "macro of a torch header",
        """
        #if `defined(C10_LIKELY)|defined(C10_HOST_DEVICE)|defined(assert)|defined(INT64_MAX)|__has_include(<c10/util/Half.h>)`
        constexpr int $seen = $1;
        #else
        constexpr int $seen = $2;
        #endif
        """,
        both="$seen",
    ),
    Fragment(
        "pragma pack",
        """
        `#pragma pack(push, 1)|#pragma pack(push, 2)|_Pragma("pack(push, 1)")`
        inline int $between() { return $1; }
        struct $Record { char tag; $REAL value; char end; };
        #pragma pack(pop)
        struct $After { char tag; double value; };
        """,
        both="sizeof($Record) * 100 + sizeof($After)",
    ),
    Fragment(
        "pragma pack as a kernel's parameter",
        """
        #pragma pack(push, `1|2`)
        struct $Record { char tag; int count; short last; };
        #pragma pack(pop)
        __global__ void $kernel(char first, $Record record, double* out) { *out = first + record.count * 100 + record.last; }
        """,
        launch="$kernel<<<1, 1>>>($1, $Record{1, $2, $3}, out);",
    ),
    Fragment(
        "attributes",
        """
        struct `__attribute__((packed))|alignas(32)|__attribute__((aligned(16)))` $Block { char tag; int value; };
        typedef int $Wide __attribute__((aligned(16)));
        struct $Bits { unsigned low : 3, : 0, high : 5; $Wide wide; };
        """,
        both="sizeof($Block) * 10000 + alignof($Block) * 100 + sizeof($Bits)",
    ),
    Fragment(
        "pragma unroll",
        """
        constexpr int $factor = `1|2|4`;
        __global__ void $kernel(double* out, int n) {
          double total = 0;
        `#pragma unroll $factor|#pragma unroll 1|_Pragma("unroll 2")`
          for (int i = 0; i < n; i++) total = total * 0.5 + out[i + 1] + i;
          *out = total;
        }
        """,
        launch="$kernel<<<1, 1>>>(out, $1 % 30);",
    ),
    Fragment(
        "pragma that allows a host call",
        """
        struct $Local { int operator()() const { return std::to_string($1).size(); } };
        #ifdef __CUDACC__
        #pragma `nv_exec_check_disable|hd_warning_disable`
        #endif
        template <class F> $HD int $call(F f) { return f() + $2; }
        """,
        host="$call($Local())",
        includes=("string",),
    ),
)
