"""ATen's matrix products, and attention."""

from tcomp.frontend.tensor import Tensor
from tcomp.frontend.torch.rule import Call, Rules
from tcomp.frontend.torch.values import reshape

rules = Rules()


@rules.add("matmul mm bmm mv dot")
def matmul(call: Call, a: Tensor, b: Tensor) -> Tensor:
    return call.operand(a) @ call.operand(b)


@rules.add("linear")
def linear(call: Call, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    bias = None if bias is None else call.operand(bias)
    return reshape(call.operand(x).linear(call.operand(weight), bias, transpose_b=True), call.shape)


@rules.add("addmm baddbmm")
def addmm(
    call: Call, bias: Tensor, a: Tensor, b: Tensor, *, beta: float = 1, alpha: float = 1
) -> Tensor:
    bias, a, b = map(call.operand, (bias, a, b))
    if alpha == beta == 1:
        return a.linear(b, bias)
    product = a @ b if alpha == 1 else (a @ b) * call.operand(alpha)
    # With a beta of 0 the bias is not read, so that a NaN in it does no harm.
    return product if beta == 0 else product + bias * call.operand(beta)
