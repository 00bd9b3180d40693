"""Lets a kernel call a compiled function that it knows only by its address."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

# Takes the address of some records, their number, and that of as many results. It returns whether it has succeeded.
ON_RECORDS = types.int64(types.voidptr, types.int64, types.voidptr)


@intrinsic
def call_on_records(typing_context: Any, address: Any, records: Any, results: Any) -> Any:
    """Call a function of the type ON_RECORDS on two contiguous arrays."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: list[ir.Value]) -> ir.Value:
        given = context.make_array(records)(context, builder, values[1])
        wanted = context.make_array(results)(context, builder, values[2])
        whole, pointer = ir.IntType(64), cgutils.voidptr_t
        function = builder.inttoptr(values[0], ir.FunctionType(whole, [pointer, whole, pointer]).as_pointer())
        arguments = [builder.bitcast(given.data, pointer), given.nitems, builder.bitcast(wanted.data, pointer)]
        return builder.call(function, arguments)

    return types.int64(address, records, results), emit
