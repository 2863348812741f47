"""The usual combinations of an op's traits. `Op` says what each trait means."""

from minigrad.core import dtypes
from minigrad.core.op import Op

elementwise = Op.declare(elementwise=True)
float_function = Op.declare(elementwise=True, accepts=dtypes.AS_FLOAT)
real_function = Op.declare(elementwise=True, accepts=dtypes.AS_REAL_FLOAT)
# Passes each element's gradient on, or drops it.
gate = Op.declare(elementwise=True, routes=True, accepts=dtypes.REALS)
# Copies or rearranges values.
move = Op.declare(routes=True, exact=True)
# Adds values up.
accumulate = Op.declare(routes=True)
# Picks values by their order.
contest = Op.declare(routes=True, accepts=dtypes.REALS)
