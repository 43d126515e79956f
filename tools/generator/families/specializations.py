"""Specializations, SFINAE and concepts. Without one of these declarations, a program still compiles."""

from generator.fragment import Fragment

FRAGMENTS = (
    Fragment(
        "full specialization",
        """
        template <class T> struct $Trait { static constexpr int value = $1; };
        template <> struct $Trait<$INT> { `static constexpr int value = $2|enum { value = $2 }`; };
        """,
        both="$Trait<$INT>::value * 100 + $Trait<void>::value",
    ),
    Fragment(
        "partial specialization",
        """
        template <class T, int n> struct $Tile { static constexpr int size = $1; };
        template <class T> struct $Tile<T*, $3> { static constexpr int size = $2 + sizeof(T); };
        template <class T> using $Alias = $Tile<T*, $3>;
        """,
        both="$Alias<$REAL>::size",
    ),
    Fragment(
        "specialization with a suggestive local",
        """
        template <bool wrap> struct $Pixel { static $HD int index(int x, int y) { return y * $1 + x; } };
        template <> struct $Pixel<true> {
          static $HD int index(int x, int y) { const int px = x % $1, $LOCAL = y % $1; return $LOCAL * $1 + px; }
        };
        """,
        both="$Pixel<true>::index(101, 103)",
    ),
    Fragment(
        "specialization with a host member",
        """
        template <class T> struct $Info { static constexpr int width = $1; };
        template <> struct $Info<$INT> {
          static constexpr int width = $2;
          static std::string name() { return std::to_string(width); }
        };
        """,
        both="$Info<$INT>::width",
        host="$Info<$INT>::name().size()",
        includes=("string",),
    ),
    Fragment(
        "function specialization",
        """
        template <class T> $HD int $rank(T) { return $1; }
        template <> $HD int $rank`<$REAL>|<>|`($REAL) { return $2; }
        """,
        both="$rank($REAL(1)) * 100 + $rank('c')",
    ),
    Fragment(
        "member specialization",
        """
        template <class T> struct $Box { $HD int get() const { return $1; } };
        template <> $HD int $Box<$INT>::get() const { return $2; }
        """,
        both="$Box<$INT>().get()",
    ),
    Fragment(
        "variable template",
        """
        template <class T> constexpr int $lanes = $1;
        template <> constexpr int $lanes<$REAL> = $2;
        template <class T> constexpr int $lanes<T*> = $3;
        """,
        both="$lanes<$REAL> * 100 + $lanes<int*>",
    ),
    Fragment(
        "detection idiom",
        """
        template <class T, class = void> struct $has : std::false_type {};
        template <class T> struct $has<T, `std::void_t<decltype(T::bias)>|decltype(void(T::bias))`> : std::true_type {};
        struct $Params { $REAL scale, bias; };
        """,
        both="$has<$Params>::value ? $1 : $2",
    ),
    Fragment(
        "detection of a host method",
        """
        struct $Config { int size; `|static `int describe() { return int(std::to_string($3).size()); } };
        template <class T, class = void> struct $has { enum { value = $1 }; };
        template <class T> struct $has<T, std::void_t<decltype(&T::describe)>> { enum { value = $2 }; };
        """,
        both="int($has<$Config>::value)",
        includes=("string",),
    ),
    Fragment(
        "detection of a host function",
        """
        struct $Tag {};
        inline long $hook($Tag) { return std::rand(); }
        template <class T, class = void> struct $has { enum { value = $1 }; };
        template <class T> struct $has<T, std::void_t<decltype($hook(T()))>> { enum { value = $2 + sizeof($hook(T())) }; };
        """,
        both="int($has<$Tag>::value)",
        includes=("cstdlib",),
    ),
    Fragment(
        "enable_if",
        """
        template <class T, class = void> struct $Pack { static constexpr int width = $1; };
        template <class T> struct $Pack<T, `std::enable_if_t<sizeof(T) == 2>|typename std::enable_if<(sizeof(T) < 4)>::type`> {
          static constexpr int width = $2;
        };
        """,
        both="$Pack<short>::width * 100 + $Pack<double>::width",
    ),
    Fragment(
        "completeness",
        """
        struct $Late;
        template <class T, class = void> struct $complete { enum { value = $1 }; };
        template <class T> struct $complete<T, std::void_t<decltype(sizeof(T))>> { enum { value = $2 }; };
        struct $Late { std::vector<int> items; };
        """,
        both="int($complete<$Late>::value)",
        includes=("vector",),
    ),
    Fragment(
        "numeric_limits",
        "struct $Fixed { short bits; };",
        outside="""
        `namespace std { template <> struct numeric_limits<$Q$Fixed> { static constexpr int digits = $1; }; }
        |template <> struct std::numeric_limits<$Q$Fixed> { static constexpr int digits = $1; };`
        """,
        both="std::numeric_limits<$Fixed>::digits",
        includes=("limits",),
    ),
    Fragment(
        "common_type",
        "struct $Small { char bits; operator double() const; };",
        outside="template <> struct std::common_type<$Q$Small, double> { using type = `float|short`; };",
        both="sizeof(std::common_type_t<$Small, double>)",
    ),
    Fragment(
        "tuple protocol",
        """
        struct $Pair { int first, second; template <size_t i> $HD int get() const { return i ? first : second; } };
        """,
        outside="""
        template <> struct std::tuple_size<$Q$Pair> : std::integral_constant<size_t, 2> {};
        template <size_t i> struct std::tuple_element<i, $Q$Pair> { using type = int; };
        $HD int $unpack() { auto [a, b] = $Q$Pair{$1, $2}; return a * 100 + b; }
        """,
        both="$unpack()",
        includes=("utility",),
    ),
    Fragment(
        "deduction guide",
        """
        template <class T> struct $Cell { T value; $HD $Cell(T x) : value(x) {} };
        $Cell(char) -> $Cell<`double|long|int`>;
        """,
        both="sizeof(decltype($Cell('a')))",
    ),
    Fragment(
        "default argument in a later declaration",
        """
        template <class T, int n> struct $Row;
        template <class T, int n = $1> struct $Row { T items[n]; };
        $HD int $add(int x, int y);
        $HD int $add(int x, int y = $2);
        $HD int $add(int x, int y) { return x + y; }
        """,
        both="sizeof($Row<$INT>) * 100 + $add(1)",
    ),
    Fragment(
        "virtual host method",
        """
        struct $Shape { int sides; virtual std::string name() const { return "shape"; } };
        struct $Owner { $Owner() {} $Owner(const $Owner&) { std::rand(); } int x; };
        """,
        both="sizeof($Shape) * 100 + std::is_trivially_copyable<$Owner>::value * 10 + std::is_polymorphic<$Shape>::value",
        includes=("string", "cstdlib"),
    ),
    Fragment(
        "deduced return type",
        """
        inline auto $make() { std::rand(); return $REAL($1); }
        constexpr int $square(int x) { return x * x; }
        inline void $quiet() noexcept { std::rand(); }
        using $Made = decltype($make());
        constexpr int $total = $square($2) + noexcept($quiet());
        """,
        both="sizeof($Made) * 10000 + $total",
        includes=("cstdlib",),
    ),
    Fragment(
        "constrained specialization",
        """
        template <class T> concept $Wide = sizeof(T) >= 4;
        template <class T> struct $Load { static constexpr int count = $1; };
        `template <$Wide T>|template <class T> requires $Wide<T>` struct $Load<T> { static constexpr int count = $2; };
        """,
        both="$Load<$REAL>::count * 100 + $Load<char>::count",
        standard=20,
    ),
    Fragment(
        "constrained overload",
        """
        template <class T> $HD int $pick(T) { return $1; }
        template <class T> requires requires(T t) { t.bias; } $HD int $pick(T) { return $2; }
        struct $Affine { float bias; };
        """,
        both="$pick($Affine{}) * 100 + $pick(1)",
        standard=20,
    ),
    Fragment(
        "concept that asks for a host operator",
        """
        struct $Item { int id; };
        inline std::string operator-(const $Item& item) { return std::to_string(item.id); }
        template <class T> concept $Negatable = requires(T t) { -t; };
        """,
        both="$Negatable<$Item> ? $1 : $2",
        includes=("string",),
        standard=20,
    ),
)
