"""Splits a `.cu` file: the host compiler builds its host code, and nvcc only a fat binary of its device code.

nvcc reads the host code three times over and can't use a precompiled header, yet kernels rarely need torch. So the file
is compiled as two halves:

- The host half has no device code. Each kernel in it is a stub, a host function that launches that kernel. Each device
  variable is a shadow, a host variable of the same type by whose address CUDA's runtime knows the real one.
- The device half has the kernels and variables whose stubs and shadows are in the host half's object.

A generated constructor then registers the fat binary, and pairs each stub and shadow with its counterpart.
"""
