"""The split: the host compiler builds a `.cu` file's host code, and nvcc only a fat binary of its device code.

nvcc reads the host code three times over and can't use a precompiled header, yet kernels rarely need torch. In the host
half each kernel is a stub that launches it. The stubs in its object tell which kernels the device half must have.
"""
