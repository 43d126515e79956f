"""Code whose meaning depends on what torch's headers declare, also where it names none of that."""

from generator.fragment import Fragment, Weight

FRAGMENTS = (
    Fragment(
        "OpMathType",
        "struct $Fixed { short bits; };",
        outside="""
        `template <> struct at::OpMathType<$Q$Fixed> { using type = double; };
        |namespace at { template <> struct OpMathType<$Q$Fixed> { using type = float; }; }`
        """,
        both="sizeof(at::opmath_type<$Fixed>) * 10 + sizeof(at::opmath_type<c10::Half>)",
        includes=("ATen/OpMathType.h",),
        weight=Weight.SCALAR_TYPES,
    ),
    Fragment(
        "limits of Half",
        "template <class T> constexpr int $digits = std::numeric_limits<T>::digits;",
        both="$digits<c10::Half> * 100 + $digits<c10::BFloat16>",
        includes=("c10/util/Half.h", "c10/util/BFloat16.h", "limits"),
        weight=Weight.SCALAR_TYPES,
    ),
    Fragment(
        "arithmetic of Half",
        "template <class T> $HD double $mean(T a, T b) { auto sum = a + b; return float(sum / T(3.f)) + sizeof(sum); }",
        both="$mean(c10::Half($1.1f), c10::Half($2.3f))",
        includes=("c10/util/Half.h",),
        weight=Weight.SCALAR_TYPES,
    ),
    Fragment(
        "pasted function of BFloat16",
        """
        #define $BINARY(op) template <class T> T op##_$apply(T a, T b) { return std::op(a, b); }
        $BINARY(nextafter)
        """,
        host="float(nextafter_$apply(c10::BFloat16($1.f), c10::BFloat16(99.f)))",
        includes=("c10/util/BFloat16.h", "c10/util/BFloat16-math.h"),
        weight=Weight.SCALAR_TYPES,
    ),
    Fragment(
        "complex numbers",
        "template <class T> $HD double $length(T x) { using std::abs; return abs(x) + c10::is_complex<T>::value; }",
        both="$length(c10::complex<$REAL>($1, $2))",
        includes=("c10/util/complex.h",),
        weight=Weight.SCALAR_TYPES,
    ),
    Fragment(
        "Half as a kernel's parameter",
        "template <class T> __global__ void $kernel(char, T x, double* out) { *out = float(x * x); }",
        launch="$kernel<<<1, 1>>>(0, c10::Half($1.3f), out);",
        includes=("c10/util/Half.h",),
        weight=Weight.SCALAR_TYPES,
    ),
    Fragment(
        "detection of a tensor's method",
        """
        #define $DETECT(op) template <class T, class = void> struct $has : std::false_type {}; \\
          template <class T> struct $has<T, std::void_t<decltype(std::declval<T&>().op##_())>> : std::true_type {};
        $DETECT(`relu|sigmoid|zero|nothing`)
        """,
        both="$has<at::Tensor>::value ? $1 : $2",
        includes=("ATen/core/Tensor.h",),
        weight=Weight.TENSOR,
    ),
    Fragment(
        "requirement of a tensor's method",
        "#define $HAS(op) []<class T>(T t) { return requires { t.op##_(); }; }",
        host="$HAS(`relu|tanh|neg`)(at::Tensor())",
        includes=("ATen/core/Tensor.h",),
        weight=Weight.TENSOR,
        standard=20,
    ),
    Fragment(
        "struct that holds a tensor",
        """
        struct $Batch { at::Tensor values; int count; bool ready() const { return values.defined(); } };
        struct $View { int count; $View(const $Batch& batch) : count(batch.count + batch.ready()) {} };
        """,
        both="sizeof($Batch) * 100 + sizeof($View)",
        host="$View($Batch{at::Tensor(), $1}).count",
        includes=("ATen/core/Tensor.h",),
        weight=Weight.TENSOR,
    ),
    Fragment(
        "overload for a tensor",
        """
        template <class T> char $kind(const T&) { return $1; }
        inline long $kind(const at::Tensor& $LOCAL) { return $2 + $LOCAL.defined(); }
        using $Kind = decltype($kind(std::declval<at::Tensor>()));
        """,
        both="sizeof($Kind)",
        host="$kind(at::Tensor())",
        includes=("ATen/core/Tensor.h",),
        weight=Weight.TENSOR,
    ),
    Fragment(
        "own DeviceGuard",
        """
        namespace $mine { struct DeviceGuard { explicit DeviceGuard(const at::Tensor& t) : active(t.defined()) {} bool active; }; }
        inline int $guarded(const at::Tensor& input) { $mine::DeviceGuard guard(input); return guard.active + $1; }
        """,
        host="$guarded(at::Tensor())",
        includes=("ATen/core/Tensor.h",),
        weight=Weight.TENSOR,
    ),
)
