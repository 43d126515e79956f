"""Lists every function that C++14, C++17 and C++20 have added to `std`. A test compares the list with the library's.

An overload that needs an execution policy is left out, since older code can't have had one to give it.
"""

from __future__ import annotations

from typing import NamedTuple

_MANY = 64


class Added(NamedTuple):
    since: int  # This is the year of the standard.
    counts: range  # The new overloads take these numbers of arguments.
    is_for_numbers: bool  # If it is, argument-dependent lookup doesn't find it.


def _special(names: str) -> str:
    return " ".join(name + suffix for name in names.split() for suffix in ("", "f", "l"))


# Each row has the year, the lowest and the highest number of arguments, and the names.
_FOR_NUMBERS = (
    (17, 1, 1, _special("comp_ellint_1 comp_ellint_2 expint riemann_zeta")),
    (17, 2, 2, _special("beta comp_ellint_3 ellint_1 ellint_2 hermite laguerre legendre sph_bessel sph_neumann")),
    (17, 2, 2, _special("cyl_bessel_i cyl_bessel_j cyl_bessel_k cyl_neumann") + " gcd lcm"),
    (17, 3, 3, _special("assoc_laguerre assoc_legendre ellint_3 sph_legendre") + " hypot"),
    (17, 3, 4, "clamp"),
    (20, 1, 1, "bit_ceil bit_floor bit_width has_single_bit popcount in_range"),
    (20, 1, 1, "countl_zero countl_one countr_zero countr_one"),
    (20, 2, 2, "midpoint rotl rotr cmp_equal cmp_not_equal cmp_less cmp_greater cmp_less_equal cmp_greater_equal"),
    (20, 3, 3, "lerp"),
)
_OTHERS = (
    (14, 0, _MANY, "make_unique"),
    (14, 1, 1, "make_reverse_iterator cbegin cend rbegin rend crbegin crend"),
    (14, 1, 3, "quoted"),
    (14, 2, 2, "exchange"),
    (14, 5, 5, "equal mismatch is_permutation"),
    (17, 0, 0, "uncaught_exceptions"),
    (17, 0, _MANY, "make_any make_optional"),
    (17, 1, 1, "size empty data as_const any_cast destroy_at get_if holds_alternative launder make_from_tuple not_fn"),
    (17, 1, 1, "reinterpret_pointer_cast to_integer"),
    (17, 1, _MANY, "invoke visit"),
    (17, 2, 2, "apply destroy destroy_n uninitialized_default_construct uninitialized_default_construct_n"),
    (17, 2, 2, "uninitialized_value_construct uninitialized_value_construct_n"),
    (17, 2, 4, "reduce"),
    (17, 3, 3, "for_each_n search uninitialized_move uninitialized_move_n"),
    (17, 3, 4, "from_chars"),
    (17, 3, 5, "inclusive_scan to_chars"),
    (17, 4, 5, "exclusive_scan"),
    (17, 4, 6, "transform_reduce"),
    (17, 5, 5, "sample"),
    (17, 5, 6, "transform_inclusive_scan"),
    (17, 6, 6, "transform_exclusive_scan"),
    (20, 0, 0, "is_constant_evaluated"),
    (20, 0, _MANY, "make_shared_for_overwrite make_unique_for_overwrite"),
    (20, 1, 1, "ssize to_address to_array bit_cast assume_aligned as_bytes as_writable_bytes"),
    (20, 1, 1, "is_eq is_neq is_lt is_lteq is_gt is_gteq is_pointer_interconvertible_with_class"),
    (20, 1, 1, "emit_on_flush noemit_on_flush flush_emit atomic_notify_one atomic_notify_all"),
    (20, 1, 1, "atomic_flag_test atomic_flag_notify_one atomic_flag_notify_all"),
    (20, 1, 2, "allocate_shared_for_overwrite"),
    (20, 1, _MANY, "bind_front construct_at make_obj_using_allocator uses_allocator_construction_args"),
    (20, 1, _MANY, "format formatted_size vformat format_to format_to_n vformat_to"),
    (20, 0, _MANY, "make_format_args make_wformat_args visit_format_arg"),
    (20, 2, 2, "erase erase_if atomic_wait atomic_flag_wait atomic_flag_test_explicit is_corresponding_member"),
    (20, 2, _MANY, "uninitialized_construct_using_allocator"),
    (20, 3, 3, "shift_left shift_right atomic_wait_explicit atomic_flag_wait_explicit"),
    (20, 4, 5, "lexicographical_compare_three_way"),
)
ADDED = {
    name: Added(since, range(lowest, highest + 1), rows is _FOR_NUMBERS)
    for rows in (_FOR_NUMBERS, _OTHERS)
    for since, lowest, highest, names in rows
    for name in names.split()
}
# The standard had these names before, for other numbers of arguments.
OVERLOADED = frozenset({"hypot", "search", "equal", "mismatch", "is_permutation"})
GLOBAL = frozenset({"lerp", "hypot"})  # <math.h> puts these into the global namespace.
