"""Overloads, argument-dependent lookup and operators. Without one of these, a call finds another function."""

from generator.fragment import Fragment

FRAGMENTS = (
    Fragment(
        "better overload",
        """
        $HD int $pick(`double*|const void*`) { return $1; }
        $HD int $pick(std::nullptr_t) { return $2; }
        $HD int $scale(double x) { return x * $3; }
        $HD int $scale(float x) { return x * $4; }
        """,
        both="$pick(nullptr) * 10000 + $scale(2.f)",
        includes=("cstddef",),
    ),
    Fragment(
        "overload that is only declared",
        """
        char $probe(...);
        `long|short|double` $probe($INT*);
        """,
        both="sizeof($probe(($INT*)0))",
    ),
    Fragment(
        "host overload in an unevaluated call",
        """
        template <class T> char $wider(T) { return 0; }
        `inline|static` double $wider($INT x) { return std::to_string(x).size(); }
        using $Result = decltype($wider($INT()));
        """,
        both="sizeof($Result)",
        host="$wider($INT(100))",
        includes=("string",),
    ),
    Fragment(
        "argument-dependent lookup",
        """
        template <class T> $HD int $weight(const T&) { return $1; }
        template <class T> $HD int $apply(const T& x) { return $weight(x); }
        namespace $inner { struct $Key {}; $HD int $weight(const $Key&) { return $2; } }
        """,
        both="$apply($inner::$Key{}) * 100 + $apply(0)",
    ),
    Fragment(
        "hidden friend",
        """
        struct $Meters { int value; $HD operator int() const { return value; }
          friend $HD int operator+($Meters a, $Meters b) { return a.value * $1 + b.value; } };
        """,
        both="$Meters{$2} + $Meters{$3}",
    ),
    Fragment(
        "operator on an enumeration",
        """
        enum $Mode { $first = $1, $second = $2 };
        $HD int operator`*|&|^|%`($Mode a, $Mode b) { return int(a) - int(b); }
        $HD int operator+($Mode a, $Mode b) { return int(a) * 100 + int(b); }
        """,
        both="($first + $second) + ($first * $second) + ($first & $second) + ($first ^ $second)",
    ),
    Fragment(
        "comma and address operators",
        """
        struct $Token { int value; };
        $HD int operator,($Token a, int b) { return a.value + b; }
        $HD short operator&(const $Token&) { return 0; }
        $HD int $size() { $Token $LOCAL{1}; return sizeof(&$LOCAL); }
        """,
        both="($Token{$1}, $2) * 100 + $size()",
    ),
    Fragment(
        "literal operator",
        """
        $HD constexpr double operator""_$unit(unsigned long long x) { return x * $2; }
        """,
        both="3_$unit",
    ),
    Fragment(
        "using-declaration",
        """
        namespace $fast { $HD int $step(float) { return $1; } }
        $HD int $step(double) { return $2; }
        `using $fast::$step;|using namespace $fast;`
        """,
        both="$step(1.f)",
    ),
    Fragment(
        "inline namespace and alias",
        """
        namespace $api { $HD int $get(long) { return $1; } inline namespace $v2 { $HD int $get(int) { return $2; } } }
        namespace $short = $api;
        """,
        both="$short::$get(1)",
    ),
    Fragment(
        "hiding",
        """
        constexpr int $limit = $1;
        struct $Thing { char bytes[$3]; };
        namespace $inner {
        constexpr int $limit = $2;
        `static|extern` short $Thing;
        $HD int $read() { return $limit * 100 + sizeof($Thing); }
        }
        """,
        both="$inner::$read()",
    ),
    Fragment(
        "inherited overloads",
        """
        struct $Base { $HD int run(int) const { return $1; } };
        struct $Derived : $Base { using $Base::run; $HD int run(double) const { return $2; } };
        """,
        both="$Derived().run(1) * 100 + $Derived().run(1.0)",
    ),
    Fragment(
        "constructors",
        """
        struct $Span { int size;
          $HD $Span(int a, int b) : size{a + b} {}
          $HD $Span(std::initializer_list<int> items) : size(int(items.size())) {}
          $Span(const std::vector<int>& items) : size{int(items.size())} {} };
        """,
        both="$Span{$1, $2}.size * 100 + std::is_convertible<std::vector<int>, $Span>::value",
        includes=("vector", "initializer_list"),
    ),
    Fragment(
        "overloads of the C library",
        "inline double $mix(float x) { return pow(x, 0.3f) + abs(-x) + sqrt(x) + sizeof(exp(x)) + fmax(x, 1); }",
        host="$mix($1.7f)",
        includes=("cmath", "cstdlib"),
    ),
    Fragment(
        "CUDA's min and max on the host",
        "__host__ __device__ inline double $span(float x) { return max(x, 1.5f) + min(-1, 2u) + sizeof(max(x, 1.0)); }",
        both="$span($1.25f)",
    ),
    Fragment(
        "rewritten comparison",
        """
        struct $Id { int value; $HD operator int() const { return value; } };
        $HD bool operator==($Id a, $Id b) { return a.value % 2 == b.value % 2; }
        """,
        both="$Id{2} != $Id{4} ? $1 : $2",
    ),
)
