"""Static variables and their initializers, on the host and on the device. Each must exist once, and start once."""

from generator.fragment import Fragment

FRAGMENTS = (
    Fragment(
        "static member",
        """
        struct $Plan { static std::vector<$INT> tiles; };
        std::vector<$INT> $Plan::tiles`| =` {$1, $2, $3};
        """,
        host="$Plan::tiles.size() * 100 + $Plan::tiles[1]",
        includes=("vector",),
    ),
    Fragment(
        "counted initializer",
        """
        inline int& $count() { static int value = 0; return value; }
        `static|static const|const|inline|` int $first = ++$count();
        struct $Registrar { $Registrar(int n) { $count() += n; } };
        `static $Registrar $one($1);|namespace { const $Registrar $one{$1}; }|$Registrar $one = $1, $two = $2;`
        """,
        host="$count() * 100 + $first",
    ),
    Fragment(
        "variable after its class",
        """
        inline int $total = 0;
        `static |const |`struct $Starter { $Starter() { $total += $1; } int unused = 0; } $instance;
        """,
        host="$total",
    ),
    Fragment(
        "registration by a template",
        """
        inline std::vector<int>& $registry() { static std::vector<int> items; return items; }
        template <int n> struct $Entry { static const bool added; };
        template <int n> const bool $Entry<n>::added = ($registry().push_back(n), true);
        template struct $Entry<$1>;
        #define $REGISTER(n) static const bool ${flag}_##n = [] { $registry().push_back(n); return true; }();
        $REGISTER($2)
        """,
        host="$registry().size() * 100 + $registry()[0] + $registry()[1]",
        includes=("vector",),
    ),
    Fragment(
        "constructor function",
        """
        inline int $started = 0;
        `__attribute__((constructor)) static|[[gnu::constructor]] static|__attribute__((constructor))` void $start() { $started += $1; }
        """,
        host="$started",
    ),
    Fragment(
        "destructor that prints",
        """
        struct $Farewell { ~$Farewell() { std::printf("end of $Farewell\\n"); } };
        `static |const |`$Farewell $farewell`{}|`;
        """,
        host="$1",
        includes=("cstdio",),
    ),
    Fragment(
        "global named like a parameter",
        """
        `std::vector<const float*> $inputs = {nullptr, nullptr}|std::string $inputs($3 + 40, 'x')`;
        __global__ void $kernel(double* $inputs) { *$inputs = $1; }
        """,
        host="$inputs.size()",
        launch="$kernel<<<1, 1>>>(out);",
        includes=("vector", "string"),
    ),
    Fragment(
        "host variable that a kernel measures",
        """
        `static |`std::string $names[$1] = {std::string(64, 'x')};
        const int $width = $2, $height = std::atoi("$3");
        """,
        both="sizeof($names) / sizeof($names[0]) * 100 + $width",
        host="$names[0].size() + $height",
        includes=("string", "cstdlib"),
    ),
    Fragment(
        "statics of one name in two files",
        """
        static int $state = $1;
        static int $next() { static thread_local int calls = 0; return $state + ++calls; }
        int $elsewhere();
        """,
        other_file="""
        static int $state = $2;
        static int $next() { static int calls = 0; return $state + ++calls; }
        int $elsewhere() { return $next(); }
        """,
        host="$next() * 100 + $elsewhere()",
        is_global=True,
    ),
    Fragment(
        "constant memory",
        """
        `static |`__constant__ $REAL $table[3] = {$1, $2, $3};
        __global__ void $kernel(double* out) { out[threadIdx.x] = $table[threadIdx.x]; }
        """,
        launch="""
        $REAL value = $4;
        cudaMemcpyToSymbol($table, &value, sizeof(value), sizeof($table) / 3);
        $kernel<<<1, 3>>>(out);
        """,
    ),
    Fragment(
        "device variable that the host reads",
        """
        `__device__ int $calls = $1;|namespace { __device__ int $calls = $1; }|static __device__ int $spare, $calls{$1};`
        __global__ void $kernel() { atomicAdd(&$calls, $2); }
        """,
        launch="""
        $kernel<<<1, 3>>>();
        int value = 0;
        cudaMemcpyFromSymbol(&value, $calls, sizeof(value));
        double wide = value;
        cudaMemcpy(out, &wide, sizeof(wide), cudaMemcpyHostToDevice);
        """,
    ),
    Fragment(
        "address of a device variable",
        """
        struct $Camera { double focus; int mode; };
        namespace $state { `__device__|__constant__` $Camera $camera = {$1, $2}; __device__ double $unread[$3]; }
        """,
        launch="""
        void* address = nullptr;
        size_t size = 0;
        cudaGetSymbolAddress(&address, $state::$camera);
        cudaGetSymbolSize(&size, $state::$unread);
        cudaMemcpy(out, address, sizeof(double), cudaMemcpyDeviceToDevice);
        double wide = size;
        cudaMemcpy(out + 1, &wide, sizeof(wide), cudaMemcpyHostToDevice);
        """,
    ),
    Fragment(
        "constant that both sides read",
        "`__device__ const|__constant__ const|__device__ constexpr|static __device__ const` int $size = $1;",
        both="$size",
    ),
    Fragment(
        "table of device functions",
        """
        __device__ int $twice(int x) { return 2 * x; }
        __device__ int $shift(int x) { static int calls = $2; return x + calls++; }
        __device__ int (*$steps[2])(int) = {$twice, $shift};
        """,
        device="$steps[threadIdx.x]($1) * 1000 + $steps[threadIdx.x + 1]($1)",
    ),
    Fragment(
        "device variable template",
        """
        template <class T> __device__ T $slot = T($1);
        __global__ void $kernel(double* out) { *out = $slot<int> * 100 + $slot<float>; }
        """,
        launch="int value = $2; cudaMemcpyToSymbol($slot<int>, &value, sizeof(value)); $kernel<<<1, 1>>>(out);",
        is_rare=True,
    ),
    Fragment(
        "device variables of one name in two files",
        """
        static __constant__ int $bias = $1;
        static __global__ void $kernel(double* out) { *out = $bias; }
        void $elsewhere(double* out);
        """,
        other_file="""
        static __constant__ int $bias = $2;
        static __global__ void $kernel(double* out) { *out = $bias * 100; }
        void $elsewhere(double* out) { int value = $3; cudaMemcpyToSymbol($bias, &value, 4); $kernel<<<1, 1>>>(out); }
        """,
        launch="$elsewhere(out + 1); $kernel<<<1, 1>>>(out);",
        is_global=True,
    ),
)
