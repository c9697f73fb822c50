"""A small network's forward pass in tinygrad, which also counts its own kernels."""

from tinygrad import GlobalCounters, Tensor

x = Tensor([[float(8 * row + i) for i in range(8)] for row in range(8)]).realize()
GlobalCounters.reset()
for _ in range(3):
    x = (x @ x / 4096).relu().realize()
total = x.sum().realize()
print("kernels", GlobalCounters.kernel_count)
print("sum", total.item())
